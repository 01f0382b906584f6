"""Plans in Markdown or other text: the todos of the front matter, and then the boxes below it."""

from collections.abc import Iterator, Mapping, Sequence

from ralph_git.errors import RalphError
from ralph_git.plans import documents, front_matter, markdown, structured, structured_edits
from ralph_git.plans.foreign_tasks import refuse_foreign_tasks
from ralph_git.plans.item import Items, PlanItem
from ralph_git.text import one_line


def items(text: str, name: str) -> Iterator[PlanItem]:
    front = front_matter.with_tasks_in(text)
    todos = structured.items(front, name) if front else ()
    yield from todos
    for box in markdown.items(text, name):
        yield box if box.parent is None else box._replace(parent=box.parent + len(todos))


def refuse_unread(text: str, name: str) -> None:
    front = front_matter.with_tasks_in(text)
    if front:
        structured.refuse_unread(front, name)
        _refuse_todos_as_text(front, name)
    markdown.refuse_unread(text, name)
    refuse_foreign_tasks(text, name, tuple(items(text, name)))


def new_item(title: str, items: Items) -> PlanItem:
    todos = tuple(filter(_is_todo, items))
    if not todos:
        return markdown.new_item(title, items)
    return structured_edits.new_item(title, todos)


def skipped(item: PlanItem) -> PlanItem:
    """Cursor knows only "cancelled" for this, and only "completed" for a tick."""
    return structured_edits.skipped(item, "cancelled") if _is_todo(item) else markdown.skipped(item)


def ticked(item: PlanItem) -> PlanItem:
    return structured_edits.ticked(item, "completed") if _is_todo(item) else markdown.ticked(item)


def with_states(text: str, name: str, states: Mapping[PlanItem, PlanItem]) -> str:
    """The boxes come first, since an edit above them may move their lines."""
    boxes = {item: new for item, new in states.items() if not _is_todo(item)}
    todos = {item: new for item, new in states.items() if _is_todo(item)}
    text = markdown.with_states(text, name, boxes)
    front = front_matter.with_tasks_in(text)
    return structured_edits.with_states(front, name, todos) + text.removeprefix(front)


def with_tasks(text: str, name: str, added: Sequence[PlanItem]) -> str:
    """A todo from another version of the plan becomes a box if this one has no todos."""
    front = front_matter.with_tasks_in(text)
    has_todos = bool(front and structured.items(front, name))
    todos, boxes = [], []
    for item in added:
        if not _is_todo(item):
            boxes.append(item)
        elif has_todos:
            todos.append(item)
        else:
            box = markdown.new_item(item.title, ())
            box = markdown.skipped(box) if item.optional else box
            boxes.append(markdown.ticked(box) if item.done else box)
    if todos:
        text = structured_edits.with_tasks(front, name, todos) + text.removeprefix(front)
    return markdown.with_tasks(text, name, boxes) if boxes else text


def _is_todo(item: PlanItem) -> bool:
    """A todo's source is a JSON object, and no box starts with a brace."""
    return item.source.startswith("{")


def _refuse_todos_as_text(front: str, name: str) -> None:
    data = documents.load(front, name)
    if not isinstance(data, dict):
        return
    for key, value in data.items():
        # A single word is a count, a flag or the name of a file.
        if front_matter.is_task_key(key) and isinstance(value, str) and value.split()[1:]:
            raise RalphError(
                f"{name}, line {documents.line_of(front, name, (key,))}: "
                f'"{one_line(key)}" is a text, and not a list of tasks.',
                "Write each task on a line of its own below it, as `- TITLE`.",
            )
