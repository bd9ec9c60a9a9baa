"""Start one run on the engine that its settings name."""

from importlib import import_module, util
from pathlib import Path

from flclassificationdata import catalog
from flsuite.classifier import registered
from flsuite.flower.config import to_run_config
from flsuite.settings import Settings


def execute(settings: Settings, out: Path, cores: int) -> None:
    """Run the classifier's Flower project, whose ServerApp stores the run in `out`."""
    package = registered()[settings.model.name].module
    config = to_run_config(settings, out)
    nodes = len(catalog.site_names(settings.data))
    if settings.engine == "simulation":
        from flsuite.flower.simulation import run_simulation

        spec = util.find_spec(package)
        run_simulation(Path(str(spec and spec.origin)).parent, config, nodes, cores)
    else:
        from flsuite.flower.inprocess import run_in_process

        apps = import_module(f"{package}.app")
        run_in_process(apps.server, apps.client, config, nodes, cores)
