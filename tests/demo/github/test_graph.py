import graphql
import pytest

from bot.demo.github import Refusal, graph
from tests.support import schemas


def default(argument):
    declared = getattr(argument, "default", None)
    literal = getattr(declared, "literal", None)
    value = graphql.value_from_ast_untyped(literal) if literal else argument.default_value
    return None if value is graphql.Undefined else value


def departures(ours, theirs):
    """Whatever `ours` has that `theirs` lacks or has otherwise, and what only `theirs` requires."""
    for name, mine in ours.type_map.items():
        real = theirs.type_map.get(name)
        if name.startswith("__"):
            continue
        if type(real) is not type(mine):
            yield name
            continue
        for part in ("interfaces", "types", "values"):
            extra = set(map(str, getattr(mine, part, ()))) - set(map(str, getattr(real, part, ())))
            yield from (f"{name} has {each}" for each in extra)
        for field_name, field in getattr(mine, "fields", {}).items():
            real_field = real.fields.get(field_name)
            if not real_field or str(field.type) != str(real_field.type):
                yield f"{name}.{field_name}"
                continue
            for argument_name, argument in getattr(field, "args", {}).items():
                other = real_field.args.get(argument_name)
                if not other or (str(argument.type), default(argument)) != (str(other.type), default(other)):
                    yield f"{name}.{field_name}({argument_name})"
            for argument_name, other in getattr(real_field, "args", {}).items():
                if graphql.is_required_argument(other) and argument_name not in field.args:
                    yield f"{name}.{field_name} lacks {argument_name}"
        for field_name, other in real.fields.items() if graphql.is_input_object_type(real) else ():
            if graphql.is_required_input_field(other) and field_name not in mine.fields:
                yield f"{name} lacks {field_name}"


def test_the_schema_is_a_subset_of_githubs():
    assert list(departures(graph.schema(), schemas.graphql_schema())) == []


def test_the_comparison_sees_a_wrong_field_argument_or_nullability():
    wrong = graphql.build_schema(
        "type Query {viewer: User, user(login: ID!): User, node: Node} "
        "interface Node {id: ID!} type User {karma: Int}"
    )
    assert set(departures(wrong, schemas.graphql_schema())) == {
        "Query.viewer",
        "Query.user(login)",
        "Query.node lacks id",
        "User.karma",
    }


ARGUMENTS = {
    "Repository.pullRequest": "number: 1",
    "Repository.object": 'expression: "main:core.py"',
    "Repository.ref": 'qualifiedName: "main"',
    "Repository.label": 'name: "b"',
    "Organization.projectV2": "number: 1",
    "Organization.team": 'slug: "core"',
    "ProjectV2.field": 'name: "Status"',
    "ProjectV2Item.fieldValueByName": 'name: "Status"',
}


def everything(kind, spent):
    """A selection of all that `kind` offers. A type is spelt out once; later, only its name is asked for."""
    if graphql.is_leaf_type(kind):
        return ""
    if graphql.is_abstract_type(kind):
        members = graph.schema().get_possible_types(kind)
        return "{" + " ".join(f"...on {each} {everything(each, spent)}" for each in members) + "}"
    if kind.name in spent:
        return "{__typename}"
    if kind.name in ("Repository", "PullRequest", "Organization", "CheckSuite", "Commit"):
        spent.add(kind.name)
    parts = []
    for name, field in kind.fields.items():
        arguments = ARGUMENTS.get(f"{kind}.{name}", "first: 100" if "first" in field.args else "")
        inner = everything(graphql.get_named_type(field.type), spent)
        parts.append(f"{kind}_{name}: {name}{f'({arguments})' if arguments else ''} {inner}")
    return "{" + " ".join(parts) + "}"


async def test_every_field_of_a_busy_pull_request_resolves(scene):
    number, repo, maintainer, robot = (
        await scene.propose(draft=True),
        scene.repo,
        scene.maintainer,
        scene.robot,
    )
    scene.github.add_team("acme/core", [maintainer])
    scene.github.add_project("acme", "Board", ["New"])
    await maintainer.push(repo, "release", {"r": "r"})
    head = await scene.outsider.push(scene.fork, "change", {"b": "b"}, start="main", force=True)
    await maintainer.edit_pull(repo, number, base="release", title="Other", state="closed")
    await maintainer.edit_pull(repo, number, state="open")
    await maintainer.mark_ready(repo, number)
    await maintainer.label(repo, number, "a", "b")
    await maintainer.unlabel(repo, number, "a")
    await maintainer.request("POST", f"{scene.API}/issues/{number}/assignees", {"assignees": ["maintainer"]})
    await maintainer.dismiss(repo, number, await maintainer.review(repo, number))
    await maintainer.request_review(repo, number, maintainer, "acme/core")
    await robot.comment(repo, number, "hello")
    await robot.set_check(repo, head, "cla")
    await robot.set_status(repo, head, "ci")
    await maintainer.merge(repo, number)
    types = graph.schema().type_map
    root = 'repository(owner: "acme", name: "library")'
    whole = await robot.graphql(f"{{{root} {everything(types['Repository'], {'Commit'})}}}")
    pull = whole["repository"]["Repository_pullRequest"]
    assert whole["repository"]["Repository_object"]["Blob_text"] == "one\n"
    detailed = await scene.ask(everything(types["PullRequest"], {"Repository", "Commit"})[1:-1])
    assert (
        pull and detailed["PullRequest_timelineItems"]["PullRequestTimelineItemsConnection_totalCount"] == 17
    )
    commit = await robot.graphql(
        f'{{{root} {{object(oid: "{head}") {{...on Commit {everything(types["Commit"], set())}}}}}}}'
    )
    assert commit["repository"]["object"]["Commit_statusCheckRollup"]["StatusCheckRollup_state"] == "SUCCESS"


async def test_cursors_walk_both_ways_and_outlast_a_deletion(scene):
    number = await scene.propose()
    comments = [await scene.outsider.comment(scene.repo, number, body) for body in "abcde"]
    await scene.maintainer.label(scene.repo, number, "noise")

    async def page(arguments):
        inner = (
            "nodes {...on IssueComment {body}} pageInfo {hasNextPage hasPreviousPage startCursor endCursor}"
        )
        items = (await scene.ask(f"timelineItems({arguments}, itemTypes: [ISSUE_COMMENT]) {{{inner}}}"))[
            "timelineItems"
        ]
        return "".join(each["body"] for each in items["nodes"]), items["pageInfo"]

    bodies, info = await page("first: 2")
    assert (bodies, info["hasNextPage"], info["hasPreviousPage"]) == ("ab", True, False)
    await scene.outsider.delete_comment(scene.repo, comments[0])
    bodies, info = await page(f'first: 3, after: "{info["endCursor"]}"')
    assert (bodies, info["hasNextPage"]) == ("cde", False)
    assert (await page("last: 2"))[0] == "de"
    assert (await page(f'last: 5, before: "{info["startCursor"]}"'))[0] == "b"


async def test_page_sizes_and_unknown_fields_are_refused(scene):
    scene.conforms = False
    await scene.propose()
    for arguments in ("", "(first: 101)", "(last: 0)", "(first: 1, last: 1)", '(first: 1, after: "?")'):
        with pytest.raises(Refusal, match=r"PAGINATION|CURSOR"):
            await scene.ask(f"labels{arguments} {{nodes {{name}}}}")
    with pytest.raises(Refusal, match="karma"):
        await scene.ask("karma")
    assert await scene.ask("labels {totalCount}") == {"labels": {"totalCount": 0}}


async def test_what_is_missing_or_hidden_is_a_typed_error_beside_the_rest(scene):
    await scene.github.add_repo("acme/secret", private=True)
    query = """{
      hidden: repository(owner: "acme", name: "secret") {id}
      repository(owner: "acme", name: "library") {name pullRequest(number: 9) {id}}
      nodes(ids: ["PR_nothing"]) {id}
    }"""
    reply = (await scene.call("POST", "/graphql", scene.outsider.token, {"query": query})).data
    assert reply["data"] == {
        "hidden": None,
        "repository": {"name": "library", "pullRequest": None},
        "nodes": [None],
    }
    assert [error["type"] for error in reply["errors"]] == ["NOT_FOUND"] * 3
    assert (await scene.call("POST", "/graphql", None, {"query": query})).status == 401


async def test_authors_resolve_by_address_and_bots_lose_their_suffix(scene):
    fork, maintainer = await scene.outsider.fork(scene.repo), scene.maintainer
    trailers = [
        f"Co-authored-by: M <{maintainer.noreply}>",
        "co-authored-by: X <x@y.test>",
        "Co-authored-by: Y",
    ]
    message = "Change\n\n" + "\n".join(trailers)
    await scene.outsider.push(fork, "change", {"a": "a"}, message, author=("O", scene.outsider.email.upper()))
    await scene.robot.open_pull(scene.repo, fork, "change", "Change")
    pull = await scene.ask(
        "author {__typename login} "
        "commits(first: 1) {nodes {commit {authors(first: 9) {nodes {user {login}}}}}}"
    )
    assert pull["author"] == {"__typename": "Bot", "login": "robot"}
    users = [each["user"] for each in pull["commits"]["nodes"][0]["commit"]["authors"]["nodes"]]
    assert users == [{"login": "outsider"}, {"login": "maintainer"}, None]


async def test_a_blob_has_no_text_if_binary_and_is_cut_if_long(scene):
    await scene.maintainer.push(scene.repo, "main", {"wide": "a: b".encode("utf-16"), "long": "x" * 600_000})
    query = """query($at: String) {repository(owner: "acme", name: "library") {
      object(expression: $at) {...on Blob {text isBinary isTruncated}}}}"""
    wide, long, absent, unknown = [
        (await scene.robot.graphql(query, at=at))["repository"]["object"]
        for at in ("HEAD:wide", "refs/heads/main:long", "main~1:long", "nowhere:long")
    ]
    assert wide == {"text": None, "isBinary": True, "isTruncated": False}
    assert long["isTruncated"] and len(long["text"]) < 600_000
    assert absent is None and unknown is None


async def test_pull_requests_filter_by_state_and_sort_by_update(scene):
    for branch in "abc":
        await scene.propose(branch=branch)
    scene.time += 1
    await scene.outsider.comment(scene.repo, 1, "bump")
    await scene.outsider.edit_pull(scene.repo, 2, state="closed")
    reply = await scene.robot.graphql("""{repository(owner: "acme", name: "library") {
      pullRequests(states: OPEN, first: 9, orderBy: {field: UPDATED_AT, direction: DESC}) {
        nodes {number}}}}""")
    assert reply["repository"]["pullRequests"]["nodes"] == [{"number": 1}, {"number": 3}]


async def test_a_review_takes_a_reaction(scene):
    await scene.maintainer.review(scene.repo, await scene.propose())
    review = (await scene.ask("reviews(last: 1) {nodes {id}}"))["reviews"]["nodes"][0]["id"]
    await scene.robot.graphql(
        "mutation($id: ID!) {addReaction(input: {subjectId: $id, content: EYES}) {subject {id}}}", id=review
    )
    query = "query($id: ID!) {node(id: $id) {...on Reactable {reactionGroups {content viewerHasReacted}}}}"
    groups = (await scene.robot.graphql(query, id=review))["node"]["reactionGroups"]
    assert [each["content"] for each in groups if each["viewerHasReacted"]] == ["EYES"]


async def test_a_card_is_added_once_and_moves_between_columns(scene):
    number, robot = await scene.propose(), scene.robot
    project = scene.github.add_project("acme", "Queue", ["New", "Done"])
    query = """{organization(login: "acme") {projectV2(number: 1) {
      id field(name: "Status") {...on ProjectV2SingleSelectField {id options {id name}}}}}}"""
    board = (await robot.graphql(query))["organization"]["projectV2"]
    add = (
        "mutation($p: ID!, $c: ID!) {addProjectV2ItemById(input: {projectId: $p, contentId: $c}) {item {id}}}"
    )
    ids = {"p": board["id"], "c": (await scene.ask("id"))["id"]}
    card = await robot.graphql(add, **ids)
    assert card == await robot.graphql(add, **ids) and project.column(scene.repo, number) is None
    move = """mutation($given: UpdateProjectV2ItemFieldValueInput!) {
      updateProjectV2ItemFieldValue(input: $given) {projectV2Item {id}}}"""
    given = {
        "projectId": board["id"],
        "itemId": card["addProjectV2ItemById"]["item"]["id"],
        "fieldId": board["field"]["id"],
    }
    await robot.graphql(
        move, given=given | {"value": {"singleSelectOptionId": board["field"]["options"][1]["id"]}}
    )
    assert project.column(scene.repo, number) == "Done"
    cards = await scene.ask("""projectItems(first: 5) {nodes {project {number}
      fieldValueByName(name: "Status") {...on ProjectV2ItemFieldSingleSelectValue {name}}}}""")
    assert cards["projectItems"]["nodes"] == [
        {"project": {"number": 1}, "fieldValueByName": {"name": "Done"}}
    ]
    with pytest.raises(Refusal, match="does not belong"):
        await robot.graphql(move, given=given | {"value": {"singleSelectOptionId": "none"}})
    narrow = await scene.mint(permissions={"pull_requests": "write"})
    assert (await scene.call("POST", "/graphql", narrow, {"query": query})).data["errors"][0][
        "type"
    ] == "FORBIDDEN"
