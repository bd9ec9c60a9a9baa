"""Every name that the product takes from outside Flower's public API. Read it before an upgrade."""

import ast
import inspect
import subprocess
import sys
from collections import defaultdict
from functools import reduce
from importlib import import_module
from pathlib import Path

import pytest
from flwr.app import Message, RecordDict
from flwr.supercore.protobuf.client import ProtobufRequestContext

import flsuite
from flsuite.flower import internals

ROOT = Path(flsuite.__file__).parent.parent
SOURCES = {path.relative_to(ROOT).as_posix(): path for path in ROOT.glob("fl*/**/*.py")}
PUBLIC = ("flwr.app", "flwr.clientapp", "flwr.serverapp")  # as far as their `__all__` goes

# By file of flsuite/flower/, and then by module of flwr.
PRIVATE = {
    "internals.py": {
        "common.config": "get_fused_config_from_dir get_metadata_from_config get_project_config",
        "common.constant": (
            "ErrorCode.CLIENT_APP_RAISED_EXCEPTION ErrorCode.MOD_FAILED_PRECONDITION "
            "SUPERLINK_NODE_ID"
        ),
        "common.serde": "message_from_proto message_to_proto",
        "proto": "message_pb2.Message.FromString",
        "supercore.run": "Run.create_empty",
        "supercore.task_identity": "TaskIdentity.node_id TaskIdentity.run_id TaskIdentity.task_id",
    },
    "engines/clocks.py": {
        "common.constant": "SYSTEM_TIME_TOLERANCE TIMESTAMP_HEADER TIMESTAMP_TOLERANCE",
    },
    "engines/fleet.py": {
        "common.constant": "HEARTBEAT_MIN_INTERVAL",
        "common.serde": "run_from_proto",
        "proto": (
            "fleet_pb2.ActivateNodeRequest fleet_pb2.DeactivateNodeRequest "
            "fleet_pb2.PullMessagesRequest fleet_pb2.PushMessagesRequest"
        ),
        "proto.heartbeat_pb2": "SendNodeHeartbeatRequest",
        "proto.node_pb2": "Node",
        "proto.run_pb2": "GetRunRequest",
        "supercore.error": (
            "ApiErrorCode.FLEET_NODE_ACTIVATION_FAILED ApiErrorCode.FLEET_RUN_STATUS_NOT_ALLOWED "
            "FlowerError.from_json"
        ),
        "supercore.inflatable": (
            "inflatable_protobuf_utils.make_confirm_message_received_fn_protobuf "
            "inflatable_protobuf_utils.make_pull_object_fn_protobuf "
            "inflatable_protobuf_utils.make_push_object_fn_protobuf"
        ),
        "supercore.inflatable.inflatable_utils": (
            "ObjectPullError ObjectPushError pull_and_inflate_object_from_tree push_objects"
        ),
        "supercore.primitives.asymmetric": "public_key_to_bytes",
        "supercore.run": "Run",
        "supernode.fleet_http_client": "FleetHttpClient",
        "supernode.node_auth_http_interceptor": "NodeAuthHttpInterceptor",
    },
    "engines/link_grid.py": {
        "app.message": "make_message",
        "proto": (
            "runtime_pb2.GetNodesRequest runtime_pb2.PullAppMessagesRequest "
            "runtime_pb2.PushAppMessagesRequest"
        ),
        "proto.node_pb2": "Node",
        "supercore.inflatable": (
            "inflatable_protobuf_utils.make_confirm_message_received_fn_protobuf "
            "inflatable_protobuf_utils.make_pull_object_fn_protobuf "
            "inflatable_protobuf_utils.make_push_object_fn_protobuf"
        ),
        "supercore.inflatable.inflatable_object": "iterate_object_tree",
        "supercore.inflatable.inflatable_utils": (
            "ObjectPullError ObjectUnavailableError inflate_object_from_contents push_objects"
        ),
        "supercore.runtime": "RuntimeHttpClient",
    },
    "engines/long_polls.py": {
        "superlink": "extensions.configure_app",
        "superlink.cli": "flower_superlink",
    },
    "engines/inline_messages.py": {
        "app.message": "make_message",
        "common.serde": "message_from_proto message_to_proto",
        "proto": "message_pb2.Message message_pb2.ObjectTree",
        "supercore.inflatable.inflatable_object": (
            "InflatableObject get_all_nested_objects get_object_tree no_object_id_recompute"
        ),
    },
    "engines/superlink.py": {
        "cli.build": "build_fab_from_disk",
        "common.constant": "SubStatus.COMPLETED SubStatus.FAILED",
        "common.serde": "context_from_proto fab_to_proto run_from_proto user_config_to_proto",
        "proto": (
            "control_pb2.ListNodesRequest control_pb2.RegisterNodeRequest "
            "control_pb2.StartRunRequest control_pb2.StopRunRequest "
            "control_pb2.UnregisterNodeRequest "
            "runtime_pb2.AcquireTaskRequest runtime_pb2.PullTaskInputRequest "
            "runtime_pb2.PullTaskInputResponse runtime_pb2.PushTaskOutputRequest"
        ),
        "supercore.constant": "TaskType.SERVER_APP",
        "supercore.control": "ControlHttpClient",
        "supercore.fab": "Fab",
        "supercore.heartbeat": "HeartbeatSender make_task_heartbeat_fn_http",
        "supercore.primitives.asymmetric": "public_key_to_bytes",
        "supercore.interceptors": "RuntimeTokenHttpInterceptor RuntimeVersionHttpInterceptor",
        "supercore.retry": "RetryInvoker constant exponential",
        "supercore.runtime": "RuntimeHttpClient",
    },
    "hosting/older_server.py": {
        "server": "SimpleClientManager.wait_for server.evaluate_clients server.fit_clients",
    },
    "hosting/rounds.py": {"server": "History", "serverapp.strategy": "Result"},
    "secagg/guard.py": {
        "client.mod.secure_aggregation.secaggplus_mod": "SecAggPlusState",
        "common.secure_aggregation.secaggplus_constants": (
            "Key.ACTIVE_NODE_ID_LIST Key.CIPHERTEXT_LIST Key.CLIPPING_RANGE Key.DEAD_NODE_ID_LIST "
            "Key.DESTINATION_LIST Key.MAX_WEIGHT Key.MOD_RANGE Key.SAMPLE_NUMBER Key.SHARE_NUMBER "
            "Key.SOURCE_LIST Key.STAGE Key.TARGET_RANGE Key.THRESHOLD RECORD_KEY_CONFIGS "
            "RECORD_KEY_STATE Stage.COLLECT_MASKED_VECTORS Stage.SETUP Stage.SHARE_KEYS "
            "Stage.UNMASK"
        ),
    },
    "secagg/packing.py": {
        "common": "bytes_to_ndarray ndarray_to_bytes",
        "common.secure_aggregation": "quantization.dequantize",
        "common.secure_aggregation.secaggplus_constants": (
            "Key.MASKED_PARAMETERS RECORD_KEY_CONFIGS"
        ),
    },
    "secagg/server.py": {
        "common": "FitIns Parameters bytes_to_ndarray parameters_to_ndarrays",
        "common.secure_aggregation": (
            "secaggplus_constants.Key.CIPHERTEXT_LIST secaggplus_constants.Key.DESTINATION_LIST "
            "secaggplus_constants.Key.MASKED_PARAMETERS secaggplus_constants.Key.NODE_ID_LIST "
            "secaggplus_constants.Key.PUBLIC_KEY_1 secaggplus_constants.Key.PUBLIC_KEY_2 "
            "secaggplus_constants.Key.SHARE_LIST secaggplus_constants.Key.STAGE "
            "secaggplus_constants.RECORD_KEY_CONFIGS "
            "secaggplus_constants.Stage.COLLECT_MASKED_VECTORS secaggplus_constants.Stage.SETUP "
            "secaggplus_constants.Stage.SHARE_KEYS secaggplus_constants.Stage.UNMASK"
        ),
        "server": "LegacyContext",
        "server.workflow": "SecAggPlusWorkflow",
        "server.workflow.constant": "Key.CURRENT_ROUND MAIN_CONFIGS_RECORD MAIN_PARAMS_RECORD",
        "server.workflow.secure_aggregation.secaggplus_workflow": (
            "WorkflowState bytes_to_private_key bytes_to_public_key combine_shares "
            "dequantize generate_shared_key pseudo_rand_gen"
        ),
    },
    "secagg/site.py": {
        "client.mod": "secaggplus_mod",
        "client.mod.secure_aggregation.secaggplus_mod": (
            "bytes_to_private_key bytes_to_public_key create_shares decrypt encrypt "
            "generate_key_pairs generate_shared_key private_key_to_bytes pseudo_rand_gen "
            "public_key_to_bytes quantize"
        ),
        "common": "Code.OK FitRes Status ndarrays_to_parameters",
        "common.secure_aggregation.secaggplus_constants": "Key.STAGE RECORD_KEY_CONFIGS",
        "compat.common.recorddict_compat": "fitres_to_recorddict",
    },
}
# Attributes of Flower's objects, which no import shows.
ATTRIBUTES = {
    "_message_id": "internals.py",
    "rpc_method": "engines/connections.py",
}


def private_names(source):
    """By module: what is imported, with the attributes taken from it, and what is replaced."""
    nodes, imported, found = list(ast.walk(ast.parse(source))), {}, defaultdict(set)
    for node in nodes:
        match node:
            case ast.ImportFrom(module=str(module)) if module.partition(".")[0] == "flwr":
                public = import_module(module).__all__ if module in PUBLIC else ()
                for alias in node.names:
                    if alias.name not in public:
                        imported[alias.asname or alias.name] = module, alias.name
                        found[module].add(alias.name)
            case ast.Import():
                for alias in node.names:
                    if alias.name.partition(".")[0] == "flwr":
                        found[alias.name].add("*")
            case ast.Call(args=[ast.Constant(str(module)), *_]) if module.startswith("flwr."):
                found[module] |= {keyword.arg for keyword in node.keywords} or {"*"}
    for node in (node for node in nodes if isinstance(node, ast.Attribute)):
        root, _, rest = ast.unparse(node).partition(".")
        if root in imported and "(" not in rest:
            module, name = imported[root]
            found[module].add(f"{name}.{rest}")
    return {
        module.removeprefix("flwr."): {
            name for name in names if not any(other.startswith(f"{name}.") for other in names)
        }
        for module, names in found.items()
    }


def test_these_files_use_these_private_names_and_no_other_file_uses_any():
    texts = {file: path.read_text("utf-8") for file, path in SOURCES.items()}
    used = {file: private_names(text) for file, text in texts.items() if "flwr" in text}
    assert {file: names for file, names in used.items() if names} == {
        f"flsuite/flower/{file}": {module: set(names.split()) for module, names in modules.items()}
        for file, modules in PRIVATE.items()
    }
    for name, file in ATTRIBUTES.items():
        spellings = f".{name}", f'"{name}"'
        users = [user for user, text in texts.items() if any(s in text for s in spellings)]
        assert users == [f"flsuite/flower/{file}"]


@pytest.mark.parametrize("file", PRIVATE)
def test_flower_still_has_each_name(file):
    for module, names in PRIVATE[file].items():
        for name in names.split():
            first, *rest = name.split(".")
            start = getattr(__import__(f"flwr.{module}", fromlist=[first]), first)
            assert reduce(inspect.getattr_static, rest, start) is not None, name


def test_flower_still_reads_the_private_attributes():
    internals.identify(1, 1)
    message = Message(RecordDict(), 2, "query")
    internals.set_id(message, "seven")
    assert internals.from_bytes(internals.to_bytes(message)).metadata.message_id == "seven"
    assert "rpc_method" in inspect.get_annotations(ProtobufRequestContext)


@pytest.mark.slow
def test_an_in_process_run_imports_no_more_of_flower_than_its_public_api_does():
    """The SuperLink's modules bring a web server and a database layer with them."""
    script = """if True:
        import sys, flsuite.flower, flwr.app, flwr.clientapp, flwr.serverapp
        before = set(sys.modules)
        import flsuite.flower.apps, flsuite.flower.engines.inprocess
        sys.exit([name for name in sys.modules.keys() - before if name.startswith("flwr")] or 0)
    """
    subprocess.run([sys.executable, "-c", script], check=True)
