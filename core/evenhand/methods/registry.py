"""Loads plugins and finds their methods by kind and name."""

import inspect
import typing
from collections.abc import Iterable, Mapping
from importlib.metadata import entry_points
from typing import Any

import pluggy

from evenhand.errors import PluginError, UsageError, suggest
from evenhand.methods import hookspecs
from evenhand.methods.contracts import (
    Adjustment,
    Chooser,
    Diagnostic,
    Estimator,
    Method,
    OutcomeModel,
    PropensityModel,
    Selector,
    Weighter,
)
from evenhand.options import Option, Options, Part
from evenhand.problem.context import Catalogue
from evenhand.tables.connector import Connector

HOOKS: dict[str, type[Method]] = {
    "evenhand_weighters": Weighter,
    "evenhand_outcome_models": OutcomeModel,
    "evenhand_estimators": Estimator,
    "evenhand_choosers": Chooser,
    "evenhand_selectors": Selector,
    "evenhand_propensity_models": PropensityModel,
    "evenhand_diagnostics": Diagnostic,
}


class Registry(Catalogue):
    """The methods and connectors of one engine. `broken` says why a plugin was left out."""

    def __init__(self, plugins: Iterable[object] = (), *, installed: bool = True) -> None:
        self.connectors: list[Connector] = []
        self.broken: dict[str, str] = {}
        self._methods: dict[tuple[type[Method], str], tuple[type[Method], str]] = {}
        for entry_point in entry_points(group="evenhand") if installed else ():
            try:
                self._add(entry_point.value, entry_point.load())
            except Exception as error:  # Someone else's plugin must not stop the rest.
                self.broken[entry_point.value] = f"{type(error).__name__}: {error}"
        for plugin in plugins:
            self._add(getattr(plugin, "__name__", type(plugin).__name__), plugin)

    def methods[M: Options](self, kind: type[M]) -> list[type[M]]:
        """Weighters first, in the order of the hooks."""
        offered = [method for method, _ in self._methods.values() if issubclass(method, kind)]
        return sorted(
            offered,
            key=lambda method: [issubclass(method, own) for own in HOOKS.values()].index(True),
        )

    def configure[M: Options](self, kind: type[M], name: str, options: Mapping[str, object]) -> M:
        assert issubclass(kind, Method)
        known = {method.name: method for method in self.methods(kind)}
        if name not in known:
            raise UsageError(
                f"There is no {kind.kind} {name!r}.",
                suggest(name, known) + self.describe_broken(),
            )
        values = dict(options)
        for declared in known[name].declared().values():
            if isinstance(declared.default, Part):
                dotted = [key for key in values if key.startswith(f"{declared.name}.")]
                inner = {key.partition(".")[2]: values.pop(key) for key in dotted}
                values[declared.name] = self._part(
                    declared,
                    values.get(declared.name, declared.default.name),
                    inner,
                )
        return known[name].parse(values, owner=name)

    def _part(self, declared: Option, chosen: object, options: Mapping[str, object]) -> object:
        kind, *optional = typing.get_args(declared.type) or [declared.type]
        if isinstance(chosen, kind) or (optional and chosen in (None, "none")):
            if options:
                raise UsageError(
                    f"{declared.name} is {chosen}, which takes no options.",
                    "Name a plugin for it.",
                )
            return chosen if isinstance(chosen, kind) else None
        defaults = declared.default.options if chosen == declared.default.name else {}
        return self.configure(kind, str(chosen), {**defaults, **options})

    def describe_broken(self) -> str:
        return "".join(
            f" The plugin {plugin} was left out: {why}" for plugin, why in self.broken.items()
        )

    def _add(self, plugin_name: str, plugin: object) -> None:
        """Take all of a plugin or none of it."""
        offered = _call_hooks(plugin_name, plugin)
        methods = dict(self._methods)
        for hook, kind in HOOKS.items():
            for method in offered[hook]:
                _check_method(plugin_name, method, kind)
                # Whatever -m can name shares one namespace.
                key = (Adjustment if issubclass(kind, Adjustment) else kind, method.name)
                if key in methods:
                    raise PluginError(
                        f"Both {methods[key][1]} and {plugin_name} define the {key[0].kind} "
                        f"{method.name!r}.",
                        "Rename or uninstall one of them.",
                    )
                methods[key] = (method, plugin_name)
        self._methods = methods
        self.connectors += offered["evenhand_connectors"]


def _call_hooks(plugin_name: str, plugin: object) -> dict[str, list[Any]]:
    manager = pluggy.PluginManager("evenhand")
    manager.add_hookspecs(hookspecs)
    specified = list(vars(manager.hook))
    try:
        manager.register(plugin, plugin_name)
    except pluggy.PluginValidationError as error:
        raise PluginError(str(error)) from None
    if unknown := vars(manager.hook).keys() - specified:
        hook = min(unknown)
        raise PluginError(
            f"{plugin_name} implements the unknown hook {hook!r}.",
            suggest(hook, specified),
        )
    if not manager.get_hookcallers(plugin):
        raise PluginError(f"{plugin_name} implements no hook.", "Mark its hooks with @hookimpl.")
    return {
        hook: [item for items in getattr(manager.hook, hook)() for item in items]
        for hook in specified
    }


def _check_method(plugin_name: str, method: Any, kind: type[Method]) -> None:
    if not (inspect.isclass(method) and issubclass(method, kind)):
        raise PluginError(
            f"{plugin_name} offers {method!r}, which is no subclass of {kind.__name__}.",
        )
    missing = sorted(method.__abstractmethods__) + ([] if hasattr(method, "name") else ["name"])
    if missing:
        raise PluginError(f"{method.__name__} of {plugin_name} lacks {', '.join(missing)}.")
