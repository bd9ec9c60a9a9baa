import warnings

from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from sklearn.metrics import log_loss

from sklearn_digits.task import get_model, load_data

app = ClientApp()


@app.train()
def train(msg: Message, context: Context) -> Message:
    model = get_model(msg.content["arrays"], context.run_config)
    node = context.node_config
    x, y, _, _ = load_data(node["partition-id"], node["num-partitions"])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # one iteration does not converge
        model.fit(x, y)
    metrics = {"train_logloss": log_loss(y, model.predict_proba(x)), "num-examples": len(y)}
    arrays = ArrayRecord([model.coef_, model.intercept_])
    return Message(RecordDict({"arrays": arrays, "metrics": MetricRecord(metrics)}), reply_to=msg)


@app.evaluate()
def evaluate(msg: Message, context: Context) -> Message:
    model = get_model(msg.content["arrays"], context.run_config)
    node = context.node_config
    _, _, x, y = load_data(node["partition-id"], node["num-partitions"])
    loss = log_loss(y, model.predict_proba(x), labels=model.classes_)
    metrics = {"test_logloss": loss, "accuracy": model.score(x, y), "num-examples": len(y)}
    return Message(RecordDict({"metrics": MetricRecord(metrics)}), reply_to=msg)
