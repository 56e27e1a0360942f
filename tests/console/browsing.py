"""Finds things on a page as a person would: by their role and their name."""


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def field(scope, name, role="textbox"):
    """By role and whole name. A part of a label may also match a chart or a hint that is drawn a moment later."""
    return scope.get_by_role(role, name=name, exact=True)
