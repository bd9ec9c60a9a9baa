import torch
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from torch.utils.data import DataLoader

from pytorch_digits import task

app = ClientApp()


@app.train()
def train(msg: Message, context: Context) -> Message:
    net, node, config = task.Net(), context.node_config, msg.content["config"]
    net.load_state_dict(msg.content["arrays"].to_torch_state_dict())
    data, _ = task.load_data(node["partition-id"], node["num-partitions"])
    seed = hash((context.run_config["seed"], node["partition-id"], config["server-round"]))
    order = torch.Generator().manual_seed(seed)
    loader = DataLoader(data, context.run_config["batch-size"], shuffle=True, generator=order)
    metrics = {"train_loss": task.train(net, loader, config["lr"]), "num-examples": len(data)}
    content = {"arrays": ArrayRecord(net.state_dict()), "metrics": MetricRecord(metrics)}
    return Message(RecordDict(content), reply_to=msg)


@app.evaluate()
def evaluate(msg: Message, context: Context) -> Message:
    net, node = task.Net(), context.node_config
    net.load_state_dict(msg.content["arrays"].to_torch_state_dict())
    _, data = task.load_data(node["partition-id"], node["num-partitions"])
    loss, accuracy = task.test(net, data)
    metrics = {"eval_loss": loss, "eval_acc": accuracy, "num-examples": len(data)}
    return Message(RecordDict({"metrics": MetricRecord(metrics)}), reply_to=msg)
