"""Restores a checkpoint whose tables were cut into other shards, or whose slots were half types."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from tf_segops._keras.optimizer_hooks import OWN_VARIABLES, TRAINED_VARIABLES
from tf_segops._runtime.checkpoints import Restorer, Saved

# The saved variables and the present ones, by position, that hold the same rows.
Group = tuple[range, range]


def mark_as_shard(variable: Any) -> None:
    variable._segops_is_shard = True


def match(saved: Sequence[tuple[int, ...]], variables: Sequence[Any]) -> list[Group] | None:
    """Groups saved shapes with variables, in order. None if more than the sharding differs."""
    shapes = [tuple(variable.shape) for variable in variables]
    groups, i, j = [], 0, 0
    while i < len(saved) and j < len(shapes):
        first_i, first_j, row = i, j, shapes[j][1:]
        if saved[i] == shapes[j]:
            i, j = i + 1, j + 1
        else:
            surplus = 0  # Of saved rows.
            while surplus != 0 or j == first_j:
                if surplus <= 0 and i < len(saved) and len(saved[i]) == 2 and saved[i][1:] == row:
                    surplus, i = surplus + saved[i][0], i + 1
                elif surplus > 0 and j < len(shapes) and _is_shard_of(variables[j], row):
                    surplus, j = surplus - shapes[j][0], j + 1
                else:
                    return None
        groups.append((range(first_i, i), range(first_j, j)))
    return groups if (i, j) == (len(saved), len(shapes)) else None


def is_shard(variable: Any) -> bool:
    return hasattr(variable, "_segops_is_shard")


def _is_shard_of(variable: Any, row: tuple[int, ...]) -> bool:
    return is_shard(variable) and tuple(variable.shape[1:]) == row


def restore_rows(
    owner: Restorer,
    saved: Sequence[Saved],
    variables: Sequence[Any],
    convert: Callable[[Any, tf.Tensor], tf.Tensor] = lambda _, value: value,
) -> None:
    """The rows of `saved`, one after another, become those of `variables`."""
    is_alike = saved[0].dtype == variables[0].dtype and len(saved[0].shape) == len(
        variables[0].shape
    )
    if len(saved) == len(variables) == 1 and is_alike:
        saved[0].restore(variables[0])
        return
    if saved[0].has_filled(variables[0]):
        return
    for item in saved:
        item.take(owner)
    values: Iterable[tf.Tensor] = map(Saved.read, saved)  # One at a time, to spare memory.
    if len(saved) > 1 or len(variables) > 1:
        values = _cut(values, [variable.shape[0] for variable in variables])
    for variable, value in zip(variables, values, strict=True):
        saved[0].fill(variable, convert(variable, value))


def _cut(blocks: Iterable[tf.Tensor], sizes: list[int]) -> Iterator[tf.Tensor]:
    source, rest = iter(blocks), tf.zeros([0])
    for size in sizes:
        parts = []
        while size > 0:
            rest = rest if len(rest) > 0 else next(source)
            parts.append(rest[:size])
            rest, size = rest[size:], size - len(parts[-1])
        yield tf.concat(parts, 0)


def check_optimizers(layer: Any, name: str, saved: Sequence[Saved]) -> None:
    """Refuses other shards for a table whose state one of Keras's optimizers is to get."""
    for holder in saved[0].foreign_holders():
        lists = _lists_in(holder).keys()
        has_slots = TRAINED_VARIABLES in lists and lists - {TRAINED_VARIABLES, OWN_VARIABLES}
        if has_slots or (TRAINED_VARIABLES in lists and holder.is_built()):
            raise ValueError(
                f"the checkpoint holds table {name!r} of {layer.name} in {len(saved)} shards, "
                f"and num_shards is {layer.num_shards}. Only the optimizers of tf_segops can "
                "follow such a change: use one, or restore the model before compiling it"
            )


def restore_table(layer: Any, name: str, saved: Sequence[Saved], shards: Sequence[Any]) -> None:
    shapes = [item.shape for item in saved]
    groups = match(shapes, shards)
    if groups is None:
        raise ValueError(
            f"the checkpoint holds table {name!r} of {layer.name} as {shapes}, which are not the "
            f"rows of {[tuple(shard.shape) for shard in shards]}"
        )
    for old, new in groups:
        restore_rows(layer, [saved[i] for i in old], [shards[j] for j in new])


class OptimizerRestorer(Restorer):
    """Keras saves an optimizer's variables and slots as lists, which are matched by position."""

    built: bool

    def on_restore(self, saved: Saved) -> None:
        lists = _lists_in(saved)
        if self.built:
            self._prepare_for(lists)
        if self.built and all(_are_alike(lists[n], getattr(self, n, [])) for n in lists):
            return
        for name in lists:
            saved.children()[name].take(self)
        if self.built:
            self._restore_lists(lists)
        else:
            self.keep_until_built(saved)

    def build(self, variables: list[Any]) -> None:
        super().build(variables)  # type: ignore[misc]
        if (saved := self.kept_until_built()) is not None:
            with tf.init_scope():
                self._prepare_for(lists := _lists_in(saved))
                self._restore_lists(lists)

    def prepare_for_saved_slot(self, slot: Any, shape: tuple[int, ...]) -> None:
        """For an optimizer whose slots can take several shapes."""

    def fit_to_slot(self, slot: Any, value: tf.Tensor) -> tf.Tensor:
        return value

    def _prepare_for(self, lists: dict[str, dict[int, Saved]]) -> None:
        for items, variables in self._match_lists(lists):
            for variable in variables:
                self.prepare_for_saved_slot(variable, items[0].shape)

    def _restore_lists(self, lists: dict[str, dict[int, Saved]]) -> None:
        for items, variables in self._match_lists(lists):
            restore_rows(self, items, variables, self.fit_to_slot)

    def _match_lists(
        self, lists: dict[str, dict[int, Saved]]
    ) -> Iterator[tuple[list[Saved], list[Any]]]:
        shapes = [item.shape for item in lists.get(TRAINED_VARIABLES, {}).values()]
        groups = match(shapes, getattr(self, TRAINED_VARIABLES))
        is_recut = groups is not None and any(len(a) != 1 or len(b) != 1 for a, b in groups)
        for name, items in lists.items():
            variables = getattr(self, name, [])
            if not is_recut:
                groups = [(range(i, i + 1),) * 2 for i in items if i < len(variables)]
            elif name == OWN_VARIABLES or not variables:  # The other lists hold all of the former.
                continue
            for old, new in groups or ():
                if old[0] in items:
                    yield [items[i] for i in old], [variables[j] for j in new]


def _lists_in(saved: Saved) -> dict[str, dict[int, Saved]]:
    lists = {name: child.variables() for name, child in saved.children().items()}
    return {name: items for name, items in lists.items() if items}


def _are_alike(items: dict[int, Saved], variables: Sequence[Any]) -> bool:
    return all(
        i < len(variables) and item.shape == variables[i].shape and item.dtype == variables[i].dtype
        for i, item in items.items()
    )
