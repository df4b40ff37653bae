"""Builds the GraphQL queries. One query reads a pull request; the others fetch further pages of its lists.

The caller chooses `$size`, the size of a page, and `$few`, that of a page whose entries can be large.
"""

from collections.abc import Collection

_MORE = "pageInfo { hasNextPage endCursor }"
_ACTOR = "{ __typename login ... on User { databaseId } ... on Bot { databaseId } }"
_DONE_BY = f"id createdAt actor {_ACTOR}"
_WRITTEN_BY = f"id body lastEditedAt editor {_ACTOR} author {_ACTOR}"

_COMMENT = f"{_WRITTEN_BY} fullDatabaseId createdAt"
_TEXTS = f"""
... on IssueComment {{ {_COMMENT} }}
... on PullRequestReview {{ {_WRITTEN_BY} state submittedAt commit {{ oid }} }}"""

_TIMELINE = f"""
timelineItems(last: $size, before: $before, itemTypes: [
  ISSUE_COMMENT, PULL_REQUEST_REVIEW, LABELED_EVENT, UNLABELED_EVENT, HEAD_REF_FORCE_PUSHED_EVENT,
  BASE_REF_CHANGED_EVENT, AUTOMATIC_BASE_CHANGE_SUCCEEDED_EVENT, REVIEW_REQUESTED_EVENT,
  READY_FOR_REVIEW_EVENT, CLOSED_EVENT, REOPENED_EVENT
]) {{
  totalCount pageCount pageInfo {{ hasPreviousPage startCursor }}
  nodes {{
    __typename {_TEXTS}
    ... on LabeledEvent {{ {_DONE_BY} label {{ name }} }}
    ... on UnlabeledEvent {{ {_DONE_BY} label {{ name }} }}
    ... on HeadRefForcePushedEvent {{ {_DONE_BY} afterCommit {{ oid }} }}
    ... on BaseRefChangedEvent {{ {_DONE_BY} }}
    ... on AutomaticBaseChangeSucceededEvent {{ {_DONE_BY} }}
    ... on ReviewRequestedEvent {{ {_DONE_BY} }}
    ... on ReadyForReviewEvent {{ {_DONE_BY} }}
    ... on ClosedEvent {{ {_DONE_BY} }}
    ... on ReopenedEvent {{ {_DONE_BY} }}
  }}
}}"""

# Every comment on the diff belongs to a review, a reply too. 30 reviews add nothing to a query's points.
_LINE_COMMENTS = f"comments(first: $size, after: $after) {{ {_MORE} nodes {{ {_WRITTEN_BY} }} }}"
_REVIEW = f"id submittedAt commit {{ oid }} {_LINE_COMMENTS.replace(', after: $after', '')}"
_NEWEST_REVIEWS = f"reviews(last: $few) {{ totalCount nodes {{ {_REVIEW} }} }}"

_COMMITS = f"""
commits(first: $size, after: $after) {{
  totalCount {_MORE}
  nodes {{
    commit {{ oid authors(first: 100) {{ totalCount nodes {{ name email user {{ databaseId login }} }} }} }}
  }}
}}"""

_CHECKS = f"""
oid
statusCheckRollup {{
  contexts(first: $size, after: $after) {{
    totalCount {_MORE}
    nodes {{
      __typename
      ... on CheckRun {{
        databaseId name status conclusion externalId
        checkSuite {{ id app {{ databaseId slug }} workflowRun {{ runNumber event workflow {{ id }} }} }}
      }}
      ... on StatusContext {{ context state creator {{ __typename login }} }}
    }}
  }}
}}"""


# Without their text, these show an edit or a dismissal whose webhook was lost.
_UPDATED_COMMENTS = f"""
updatedComments: comments(first: $size, after: $after, orderBy: {{field: UPDATED_AT, direction: DESC}}) {{
  totalCount {_MORE} nodes {{ id lastEditedAt }}
}}"""
_LAST_REVIEWS = """
lastReviews: reviews(last: $size) { nodes { id state lastEditedAt } }
verdicts: reviews(last: $size, states: [APPROVED, CHANGES_REQUESTED, DISMISSED]) {
  nodes { id state lastEditedAt }
}"""
_BY_ID = f"nodes(ids: $ids) {{ __typename {_TEXTS} }}"

# GitHub refuses a query that declares a variable and does not use it.
_IF_USED = {"$size": "Int", "$few": "Int", "$after": "String", "$before": "String", "$ids": "[ID!]!"}


def _in_repo(variables: str, selection: str, beside: str = "") -> str:
    body = f"repository(owner: $owner, name: $repo) {{ {selection} }} {beside}"
    used = [f"{name}: {kind}" for name, kind in _IF_USED.items() if name in body and name not in variables]
    return f"query($owner: String!, $repo: String!, {', '.join([*used, variables])}) {{ {body} }}"


def _in_pull(selection: str, repo_selection: str = "", beside: str = "", variables: str = "") -> str:
    pull = f"pullRequest(number: $number) {{ headRefOid {selection} }}"
    return _in_repo(f"$number: Int!{variables}", f"{repo_selection} {pull}", beside)


_REPO = "databaseId nameWithOwner url isPrivate isArchived defaultBranchRef { name target { oid } }"

_PULL = f"""
    id number url title body state isDraft createdAt updatedAt author {_ACTOR}
    mergeable authorAssociation lastEditedAt editor {_ACTOR} {_NEWEST_REVIEWS}
    mergeCommit {{ oid }} mergedBy {_ACTOR}
    baseRefName baseRefOid baseRef {{ target {{ oid }} }}
    isMergeQueueEnabled isInMergeQueue
    headRefName isCrossRepository headRepositoryOwner {{ login }}
    labels(first: 100) {{ totalCount nodes {{ name }} }}
    assignees(first: 100) {{ totalCount nodes {{ login }} }}
    reviewRequests(first: 100) {{
      totalCount nodes {{ requestedReviewer {{ ... on User {{ login }} ... on Team {{ combinedSlug }} }} }}
    }}
    changedFiles files(first: $size) {{ nodes {{ path additions deletions changeType }} }}
    tip: commits(last: 1) {{ nodes {{ commit {{ {_CHECKS} }} }} }}
    {_COMMITS}"""
_CHANGES = _TIMELINE.replace("$size", "$few") + _UPDATED_COMMENTS + _LAST_REVIEWS
_ROLE = "edges { permission node { databaseId } }"
EARLIER_ENTRIES = _in_pull(_TIMELINE)
UPDATED_COMMENTS = _in_pull(_UPDATED_COMMENTS)
ENTRIES_BY_ID = _in_repo("", "databaseId", _BY_ID)
OUTER_COMMENTS = _in_pull(
    f"oldest: comments(first: $size) {{ nodes {{ __typename {_COMMENT} }} }} "
    f"newest: comments(last: $few) {{ nodes {{ __typename {_COMMENT} }} }}"
)
MORE_COMMITS = _in_pull(_COMMITS)
REVIEWS = _in_pull(f"reviews(first: $size, after: $after) {{ {_MORE} nodes {{ {_REVIEW} }} }}")
COMMENTS_OF_REVIEW = f"""
query($id: ID!, $size: Int, $after: String) {{
  node(id: $id) {{ ... on PullRequestReview {{ {_LINE_COMMENTS} }} }}
}}"""
CHECKS = _in_repo(
    "$commit: GitObjectID!, $after: String", f"object(oid: $commit) {{ ... on Commit {{ {_CHECKS} }} }}"
)
SUITES_OF_APP = _in_repo(
    "$commit: GitObjectID!, $app: Int!",
    "object(oid: $commit) { ... on Commit { "
    "checkSuites(first: 100, filterBy: {appId: $app}) { nodes { id } } } }",
)
REPO = _in_repo("", _REPO)
BRANCH = _in_repo("$ref: String!", f"{_REPO} ref(qualifiedName: $ref) {{ target {{ oid }} }}")
OPEN_PULLS = _in_repo(
    "$after: String",
    f"{_REPO} pullRequests(states: OPEN, first: $size, after: $after) "
    f"{{ {_MORE} nodes {{ number updatedAt headRefOid mergeable }} }}",
)


def pull(only_changes: bool = False, people: Collection[str] = ()) -> str:
    """Build the query that reads a pull request.

    `only_changes` is for a pull request whose timeline we have a copy of. `people` names variables that each
    contain a login, whose role in the repository is read too.
    """
    roles = "".join(f" {name}: collaborators(login: ${name}, first: 1) {{ {_ROLE} }}" for name in people)
    declared = "".join(f", ${name}: String!" for name in people)
    timeline, beside = (_CHANGES, _BY_ID) if only_changes else (_TIMELINE, "")
    return _in_pull(_PULL + timeline, _REPO + roles, beside, declared)


def blobs(count: int) -> str:
    """Build a query for the files that the variables `e0`, `e1`, ... name, each as `commit:path`.

    A bare commit gives an empty object if it exists.
    """
    blob = "{ ... on Blob { oid text byteSize isTruncated } }"
    return _in_repo(
        ", ".join(f"$e{index}: String!" for index in range(count)),
        " ".join(f"e{index}: object(expression: $e{index}) {blob}" for index in range(count)),
    )


REACT = """
mutation($subject: ID!, $content: ReactionContent!) {
  addReaction(input: {subjectId: $subject, content: $content}) { clientMutationId }
}"""
BOARD = """
query($owner: String!, $number: Int!, $field: String!) {
  organization(login: $owner) {
    projectV2(number: $number) {
      id field(name: $field) { ... on ProjectV2SingleSelectField { id options { id name } } }
    }
  }
}"""
ADD_CARD = """
mutation($project: ID!, $content: ID!) {
  addProjectV2ItemById(input: {projectId: $project, contentId: $content}) { item { id } }
}"""
MOVE_CARD = """
mutation($project: ID!, $item: ID!, $field: ID!, $option: String!) {
  updateProjectV2ItemFieldValue(
    input: {projectId: $project, itemId: $item, fieldId: $field, value: {singleSelectOptionId: $option}}
  ) { clientMutationId }
}"""
