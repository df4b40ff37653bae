import re
from pathlib import Path

import pytest

from bot.config.mirror.schema import MirrorConfig, load_mirror
from bot.config.mirror.transforms import Replace
from bot.mirror.content import Irreversible
from bot.mirror.sides import remote_for
from bot.mirror.transforms.replacing import Replacer
from bot.model.problems import InvalidFile

SIDES = "version: 1\npublic: {url: public.git}\ninternal: {url: 'git@host.test:mono.git', path: ./a/b/}\n"
MANUAL = Path(__file__).parents[2] / "docs/reference/mirror-file.md"


def load(tmp_path, text):
    (tmp_path / "mirror.yaml").write_text(text)
    return load_mirror(tmp_path / "mirror.yaml")


def test_relative_paths_start_at_the_file(tmp_path):
    (tmp_path / "secret").write_text("hush\n")
    config = load(tmp_path, SIDES + "hook_secret: {file: secret}\nbranches: {1.10: release}")
    assert (config.public.url, config.review.hook_folder) == (str(tmp_path / "public.git"), tmp_path)
    assert (config.internal.url, config.internal.path) == ("git@host.test:mono.git", "a/b")
    assert config.hook_secret.read() == "hush"
    assert config.public_branches == ("main", "1.10")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("forbids: [a]", "did you mean `forbid`"),
        ("forbid: ['(']", "bad regular expression"),
        ("forbid: ['secret|']", "matches everything"),
        ("transforms: [{}]", "exactly one of"),
        ("transforms: [{strip: {begin: X, end: X}}]", "must differ"),
        ("transforms: [{move: {internal: ../up, public: a}}]", "not a path inside"),
        ("transforms: [{replace: {internal: 'a${x}', public: b, groups: {x: '.'}}}]", "every group once"),
        ("transforms: [{move: {internal: a, public: .GIT}}]", "not a path inside"),
        (r"transforms: [{replace: {internal: 'a${x}', public: '${x}', groups: {x: '\Qa'}}}]", "bad regular"),
        ("export_pending: public", "one *"),
        ("export_pending: refs/heads/*", "mirrored or review branch"),
        ("branches: {main: other}", "mirrored already"),
        ("branches: {'a..b': c}", "not a name that git allows"),
        ("branches: {'r*': release}", "both have a *"),
        ("tags: ['v*', '!v0*']", "no ! or braces"),
        ("skip_commits: '[skip export]'", "any one of those characters"),
        ("import_to: pull_request", "only `mirror follow`"),
        ("pull_request: {title: Sync}", "counts only with"),
        ("review: {hook: open-review}", "import_to: review"),
        ("hook_secret: {env: A, file: b}", "either"),
        ("authors: {default: team}", "Name <address>"),
        ("trailer: 'a b'", "letters, digits"),
        ("messages: {replace: {abc: text}}", "not a commit id"),
    ],
)
def test_a_mistake_is_reported_at_its_line(tmp_path, line, message):
    with pytest.raises(InvalidFile, match=rf"mirror.yaml:4:\d+: .*{re.escape(message)}"):
        load(tmp_path, SIDES + line)


@pytest.mark.parametrize("url", ["ext::sh -c id", "git://host.test/a", "~no-such-user/a"])
def test_unsafe_urls_are_refused(tmp_path, url):
    with pytest.raises(InvalidFile, match=r"public\.url"):
        load(tmp_path, SIDES.replace("public.git", f"'{url}'"))


def test_a_password_leaves_the_url_and_an_installation_token_overrides_it(tmp_path):
    endpoint = load(tmp_path, SIDES.replace("public.git", "'https://me:hunter%402@host.test/a'")).public
    remote = remote_for(endpoint)
    assert (remote.url, remote.username, remote.token) == ("https://host.test/a", "me", "hunter@2")
    remote = remote_for(endpoint, "installation")
    assert (remote.username, remote.token) == ("x-access-token", "installation")


def test_the_manuals_example_loads_and_every_key_is_described(tmp_path):
    manual = MANUAL.read_text()
    assert load(tmp_path, re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1]).transforms
    schema = MirrorConfig.model_json_schema()
    keys = {key for section in (schema, *schema["$defs"].values()) for key in section["properties"]}
    assert {key for key in keys if not re.search(rf"\b{key}\b", manual)} == set()


def test_named_groups_work_both_ways():
    groups = {"name": "(num|sci)py", "rule": r"\w+"}
    replacer = Replacer(Replace(internal="//tp/${name}:${rule}", public="${rule}@${name}", groups=groups))
    old = b"//tp/numpy:core //tp/other:core\n"
    assert replacer.forward(old) == b"core@numpy //tp/other:core\n"
    assert replacer.backward(old, b"core@numpy //tp/other:core\nfft@scipy\n") == old + b"//tp/scipy:fft\n"
    with pytest.raises(Irreversible):
        replacer.backward(old, b"//tp/scipy:fft\n")


def test_a_replacement_can_span_lines():
    replacer = Replacer(Replace(internal="import a\nimport b\n", public="import ab\n"))
    assert replacer.backward(b"import a\nimport b\nx\n", b"import ab\ny\n") == b"import a\nimport b\ny\n"
