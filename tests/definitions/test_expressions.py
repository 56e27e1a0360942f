import pytest

from retinue.definitions.expressions import holds, render
from retinue.types.errors import RetinueError

POSTS = [{"id": 1, "text": "你好", "ok": True}, {"id": 2, "text": "b", "ok": False}]
SCOPE = {"input": {"posts": POSTS, "items": [7], "trick": "${{ 7*7 }}", "none": None}}


@pytest.mark.parametrize(
    ("template", "result"),
    [
        ("${{ input.posts }}", POSTS),
        ("${{ input.posts | length > 1 }}\n", True),
        ({"a": ["${{ 1 + 1 }}", 3, None]}, {"a": [2, 3, None]}),
        ("See ${{ input.posts[0] }} ${{ input.none }}\n", 'See {"id": 1, "text": "你好", "ok": true} null\n'),
        ("${{ 1 }}${{ 2 }}", "12"),
        ("${{ input.items }}", [7]),
        ("${{ input.posts[0].items() | first }}", ["id", 1]),
        ("${{ input.posts[0].values is defined }}", False),
        ("${{ input.trick }} and ${{ '${{' }}", "${{ 7*7 }} and ${{"),
        ('{{ a }} {% if %} {"a": {"b": ${{ 1 }}}}', '{{ a }} {% if %} {"a": {"b": 1}}'),
        ("${{ {'a': {'b': '}}'}}}}", {"a": {"b": "}}"}}),
        ("${{ input.posts | selectattr('ok') | map(attribute='id') }}", [1]),
        ("${{ input.posts | groupby('ok') | map(attribute='grouper') }}", [False, True]),
        ("${{ input.absent | default(null) }} ${{ input.get('absent', 5) }}", "null 5"),
        ("${{ 'a' ~ ['b'] ~ true }}", 'a["b"]true'),
        ("${{ input.posts | join(', ', attribute='text') }} ${{ '-'.join('a b'.split()) }}", "你好, b a-b"),
        ("${{ '%.1f' | format(2.25) }} ${{ '%s' % 'x' }} ${{ 7 % 4 * 2 ** 3 }}", "2.2 x 24"),
        ("${{ ('<a>' | tojson | fromjson).replace('a', 'b') }}", "<b>"),
        ("${{ range(3) | batch(2) }}", [[0, 1], [2]]),
    ],
)
def test_render(template, result):
    assert render(template, SCOPE, where="here") == result


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("inptu.posts", "Did you mean 'input'?"),
        ("input.post", "no key 'post'. Did you mean 'posts'?"),
        ("[{'a': input.post}]", "no key 'post'"),
        ("input.posts | map(attribute='txt')", "Did you mean 'text'?"),
        ("input.posts[0].keys", "no key 'keys'"),
        ("input.posts[5]", "a list of 2"),
        ("input.none.a", "no 'a' in null"),
        ("input | lenght", "Did you mean 'length'?"),
        ("input input", "unexpected 'input'"),
        ("1 / 0", "division by zero"),
        ("range", "not JSON data"),
        ("input.__class__", "no key '__class__'"),
        ("input.posts.append(1)", "no method 'append'"),
        ("'x'.ljust(10**10)", "no method 'ljust'"),
        ("input.posts | random", "no filter 'random'"),
        ("'x' * 10**10", "too large"),
        ("[[0] * 10**5] * 10**5", "too large"),
        ("9**(9**9)", "too large"),
        ("'%9999999999d' % 1", "too large"),
        ("'x' | indent(10**10)", "too large"),
        ("('x' * 10**6).replace('x', 'y' * 10**6)", "too large"),
        ("range(10**10)", "too big"),
    ],
)
def test_errors_name_the_place_and_the_expression(expression, message):
    with pytest.raises(RetinueError) as raised:
        render(f"a ${{{{ {expression} }}}}", SCOPE, where="step one")
    assert str(raised.value).startswith(f"step one: in `${{{{ {expression} }}}}`")
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("template", "message"),
    [("${{ input }", "no closing"), ("${{ }}", "empty"), ("${{" + "(" * 5000 + "}}", "too deeply")],
    ids=range(3),
)
def test_malformed(template, message):
    with pytest.raises(RetinueError, match=message):
        render(template, SCOPE, where="here")


def test_holds():
    assert holds(True, SCOPE, where="here")
    assert holds("${{ input.items }}", SCOPE, where="here")
    assert not holds("${{ input.posts | selectattr('id', 'gt', 5) }}", SCOPE, where="here")
