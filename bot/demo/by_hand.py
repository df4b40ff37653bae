"""What `demo --keep` prints: how to go on by hand."""

import shlex

from bot.demo.scene import Scene


def instructions(scene: Scene, next_number: int) -> str:
    folder, host = shlex.quote(str(scene.folder)), scene.github.url.removeprefix("http://")
    name = scene.repo.full_name.partition("/")[2]
    return f"""
The dashboard is at {scene.server_url}/
Sign in there as `operator` to be an admin, or as `maintainer` or `outsider` to see what they see.

The local GitHub and the server keep running until you press Ctrl-C. In another terminal:

  . {folder}/env.sh
  API={scene.github.api_url}/repos/{scene.repo.full_name}
  outsider() {{ curl -fsS -H 'Authorization: Bearer {scene.outsider.token}' "$@"; }}
  maintainer() {{ curl -fsS -H 'Authorization: Bearer {scene.maintainer.token}' "$@"; }}

  # Push a branch to the outsider's fork, and open a pull request
  git clone -q {scene.repo.clone_url} {folder}/by-hand && cd {folder}/by-hand
  git config user.name outsider && git config user.email {scene.outsider.email}
  echo '# by hand' >> {name}/__init__.py && git commit -qam 'Try it by hand'
  git push -q http://outsider:{scene.outsider.token}@{host}/outsider/{name}.git HEAD:refs/heads/by-hand
  outsider $API/pulls -d '{{"title": "By hand", "head": "outsider:by-hand", "base": "main"}}' >/dev/null

  # Wait until the bot has seen it, read it for a moment, then label, comment and approve
  until outsider $API/issues/{next_number}/labels | grep -q size; do sleep 0.2; done; sleep 2
  maintainer $API/issues/{next_number}/labels -d '{{"labels": ["kokoro:force-run"]}}' >/dev/null
  outsider $API/issues/{next_number}/comments -d '{{"body": "/why"}}' >/dev/null
  maintainer $API/pulls/{next_number}/reviews -d '{{"event": "APPROVE"}}' >/dev/null

  # See what the bot makes of it, here and on the dashboard
  pullwright plan {scene.repo.full_name}#{next_number}
  pullwright audit --repo {scene.repo.full_name} --pull {next_number}
  pullwright deliveries --limit 10

The server's log is {scene.folder}/server.log.
"""
