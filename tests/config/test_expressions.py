"""Actions' expressions and variables are errors in a rule file, where nothing fills them in."""

import pytest

from bot.config.rules.inheritance import RuleFiles, build_rules
from bot.model.problems import InvalidFile


def problems(text, encoding="utf-8", stored=False):
    try:
        build_rules(RuleFiles("rules", f"version: 1\n{text}".encode(encoding)), stored)
    except InvalidFile as invalid:
        return invalid.problems
    return ()


def job(*lines):
    return "jobs:\n  a: {run: x}\n  t:\n" + "".join(f"    {line}\n" for line in lines)


@pytest.mark.parametrize(
    ("written", "ours"),
    [
        ("${{ github.sha }}", "$KOKORO_GIT_COMMIT"),
        ("${{github.sha", "$KOKORO_GIT_COMMIT"),
        ("${{ secrets.HF_TOKEN }}", "`secrets: [HF_TOKEN]`"),
        ("${{ secrets['hub'] }}", "$KOKORO_KEYSTORE_DIR/hub"),
        ("${{ secrets.GITHUB_TOKEN }}", "a token of your own"),
        ("${{ github.event.inputs.jax-version }}", "$INPUT_JAX_VERSION"),
        ("${{ env.PYTHON }}", "`$PYTHON`"),
        ("${{ contains(github.event.pull_request.labels.*.name, 'x') }}", "`when.labels`"),
        ("${{ needs.a.outputs.wheel }}", "$KOKORO_GFILE_DIR"),
        ("${{ matrix.a || 'b' }}", "nothing else in the braces"),
        ("${{ hashFiles('*.lock') }}", "`caches`"),
        ("${{ github.api_url }}", "no equivalent"),
        ("a=b >> $GITHUB_OUTPUT", "$PULLWRIGHT_OUTPUT"),
        ("${GITHUB_REF#refs/tags/}", "$PULLWRIGHT_TAG"),
    ],
)
def test_the_error_names_the_equivalent_and_stored_rules_still_open(written, ours):
    text = job(f"run: echo {written}")
    [problem] = problems(text)
    assert (problem.place.line, ours in problem.message) == (5, True), problem
    assert problems(text, stored=True) == ()


@pytest.mark.parametrize(("style", "end", "encoding"), [("|", "\n", "utf-8"), (">-", "\r\n", "utf-16")])
def test_each_error_is_on_its_own_line_of_a_long_script(style, end, encoding):
    script = ["  a ${{ matrix.x }}", "", "  b ${{ github.sha }}", "  c", "  $GITHUB_SHA ${{ github.sha }}"]
    found = problems(job("matrix: {x: [1]}", f"run: {style}", *script).replace("\n", end), encoding)
    assert [(each.place.line, each.place.column) for each in found] == [(9, 9), (11, 8), (11, 19)]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (job("run: x", "env:", "  A: ${{ github.sha }}"), "`export` this one"),
        (job("workflow: a.yml", "inputs:", "  a: ${{ github.sha }}"), "$KOKORO_GIT_COMMIT"),
        (job("run: x", "needs: a", "if: ${{ github.event_name == 'push' }}"), "`triggers`"),
        (job("run: x", "matrix: {b: [x]}", "when: {base: '${{ matrix.b }}'}"), "the matrix fills only"),
        ("comments: {hi: {text: 'Thanks, ${{ github.actor }}'}}", "`{author}`"),
    ],
)
def test_other_keys_are_checked_too(text, said):
    assert any(said in problem.message for problem in problems(text))


@pytest.mark.parametrize(
    "text",
    [
        job("""run: python -c 'print(f"${{HOME}}")'"""),
        job("run: echo ${GITHUB_SHA:-none} $GITHUB_TOKEN $GITHUB_MIRROR"),
        job("setup: export GITHUB_SHA=1", "env: {GITHUB_REF: x}", "run: echo $GITHUB_SHA $GITHUB_REF"),
        job("run: |", "  # Once $GITHUB_SHA", "  make"),
        job("run: x", "needs: a", "if: ${{ always() && needs.a.outputs.b == 'c' }}"),
        "comments: {hi: {text: 'Never print `${{ secrets.X }}`.'}}",
    ],
)
def test_text_that_only_looks_like_actions_is_valid(text):
    assert problems(text) == ()
