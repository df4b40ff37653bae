import pytest

from bot.config.server.schema import load_server
from bot.model.problems import InvalidFile

CLUSTER = "runner: kubernetes, accelerators: [v6e], image: ci"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pools: {p: {runner: local, accelerators: [v6]}}", "did you mean `v6e-8`"),
        ("pools: {p: {runner: local, accelerators: [custom/x]}}", "does not define `custom/x`"),
        ("pools: {p: {runner: local, accelerators: cpu, spot: true}}", "`spot` is for kubernetes pools"),
        ("pools: {p: {runner: kubernetes, accelerators: cpu}}", "needs an `image`"),
        (f"pools: {{p: {{{CLUSTER}, sandbox: false}}}}", "`sandbox` is for local pools"),
        (f"pools: {{p: {{{CLUSTER}, spot: true, reservation: r}}}}", "keep one of the two"),
        (f"pools: {{p: {{{CLUSTER}, chips_per_vm: 6}}}}", "expected 4 or 8"),
        (f"pools: {{p: {{{CLUSTER}, bot_url: 'bot:8080'}}}}", "http or https"),
        ("secrets: {hub: {env: TOKEN}}", "one of `file` and `from_env`"),
        ("secrets: {../hub: {from_env: TOKEN}}", "is not a name"),
        ("accelerators: {x: {gke_label: x, topology: 3x3, chips_per_vm: 4}}", "9 chips do not fill VMs of 4"),
    ],
)
def test_a_mistake_in_the_server_file_is_named(tmp_path, text, message):
    (tmp_path / "server.yaml").write_text(f"version: 1\n{text}\n")
    with pytest.raises(InvalidFile) as raised:
        load_server(tmp_path / "server.yaml")
    [problem] = raised.value.problems
    assert problem.place.line == 2 and message in problem.message
