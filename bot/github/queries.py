"""The GraphQL text. One query reads a pull request; the others fetch further pages of its lists."""

_MORE = "pageInfo { hasNextPage endCursor }"
_ACTOR = "{ __typename login ... on User { databaseId } ... on Bot { databaseId } }"
_DONE_BY = f"id createdAt actor {_ACTOR}"
_WRITTEN_BY = f"id body lastEditedAt editor {_ACTOR} author {_ACTOR}"

_TIMELINE = f"""
timelineItems(first: 100, after: $after, itemTypes: [
  ISSUE_COMMENT, PULL_REQUEST_REVIEW, LABELED_EVENT, UNLABELED_EVENT, HEAD_REF_FORCE_PUSHED_EVENT,
  BASE_REF_CHANGED_EVENT, AUTOMATIC_BASE_CHANGE_SUCCEEDED_EVENT, REVIEW_REQUESTED_EVENT,
  READY_FOR_REVIEW_EVENT, CLOSED_EVENT, REOPENED_EVENT
]) {{
  {_MORE}
  nodes {{
    __typename
    ... on IssueComment {{ {_WRITTEN_BY} fullDatabaseId createdAt }}
    ... on PullRequestReview {{ {_WRITTEN_BY} state submittedAt commit {{ oid }} }}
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
_LINE_COMMENTS = f"comments(first: 100, after: $after) {{ {_MORE} nodes {{ {_WRITTEN_BY} }} }}"
_REVIEW = f"id submittedAt commit {{ oid }} {_LINE_COMMENTS.replace(', after: $after', '')}"
_NEWEST_REVIEWS = f"reviews(last: 30) {{ totalCount nodes {{ {_REVIEW} }} }}"

_COMMITS = f"""
commits(first: 100, after: $after) {{
  totalCount {_MORE}
  nodes {{
    commit {{ oid authors(first: 100) {{ totalCount nodes {{ name email user {{ databaseId login }} }} }} }}
  }}
}}"""

_CHECKS = f"""
oid
statusCheckRollup {{
  contexts(first: 100, after: $after) {{
    {_MORE}
    nodes {{
      __typename
      ... on CheckRun {{
        databaseId name status conclusion externalId checkSuite {{ id app {{ databaseId slug }} }}
      }}
      ... on StatusContext {{ context state creator {{ __typename login }} }}
    }}
  }}
}}"""


def _in_repo(variables: str, selection: str) -> str:
    declared = f"$owner: String!, $repo: String!, {variables}"
    return f"query({declared}) {{ repository(owner: $owner, name: $repo) {{ {selection} }} }}"


def _in_pull(selection: str, repo_selection: str = "") -> str:
    pull = f"pullRequest(number: $number) {{ headRefOid {selection} }}"
    return _in_repo("$number: Int!, $after: String", f"{repo_selection} {pull}")


_REPO = "databaseId nameWithOwner url isPrivate isArchived defaultBranchRef { name target { oid } }"

PULL = _in_pull(
    f"""
    id number url title body state isDraft createdAt updatedAt author {_ACTOR}
    lastEditedAt editor {_ACTOR} {_NEWEST_REVIEWS}
    baseRefName baseRefOid baseRef {{ target {{ oid }} }}
    headRefName isCrossRepository headRepositoryOwner {{ login }}
    labels(first: 100) {{ nodes {{ name }} }}
    assignees(first: 100) {{ nodes {{ login }} }}
    reviewRequests(first: 100) {{
      nodes {{ requestedReviewer {{ ... on User {{ login }} ... on Team {{ combinedSlug }} }} }}
    }}
    changedFiles files(first: 100) {{ nodes {{ path additions deletions changeType }} }}
    tip: commits(last: 1) {{ nodes {{ commit {{ {_CHECKS} }} }} }}
    {_COMMITS} {_TIMELINE}
    """,
    _REPO,
)
MORE = {"timelineItems": _in_pull(_TIMELINE), "commits": _in_pull(_COMMITS)}
REVIEWS = _in_pull(f"reviews(first: 100, after: $after) {{ {_MORE} nodes {{ {_REVIEW} }} }}")
COMMENTS_OF_REVIEW = f"""
query($id: ID!, $after: String) {{ node(id: $id) {{ ... on PullRequestReview {{ {_LINE_COMMENTS} }} }} }}"""
CHECKS = _in_repo(
    "$commit: GitObjectID!, $after: String", f"object(oid: $commit) {{ ... on Commit {{ {_CHECKS} }} }}"
)
REPO = _in_repo("", _REPO)
OPEN_PULLS = _in_repo(
    "$after: String",
    f"{_REPO} pullRequests(states: OPEN, first: 100, after: $after) "
    f"{{ {_MORE} nodes {{ number updatedAt headRefOid }} }}",
)


def blobs(count: int) -> str:
    """Reads the files that the variables `e0`, `e1`, ... name, each as `commit:path`."""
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
