"""Where GitHub takes a token. One token can write at all four hosts, so a rule about one must know of the others."""

GIT = "github.com"
API = "api.github.com"
LFS = "lfs.github.com"  # confirms an upload, for a token that the batch call issued
UPLOADS = "uploads.github.com"  # the files of a release
HOSTS = (GIT, API, LFS, UPLOADS)

GRAPHQL_PATH = "/graphql"
OPEN_PULL_REQUEST = "createPullRequest"


def pulls_path(repository: str) -> str:
    return f"/repos/{repository}/pulls"
