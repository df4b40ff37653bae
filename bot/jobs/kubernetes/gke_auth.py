"""Stands in for `gke-gcloud-auth-plugin`: prints the machine's own token as a Kubernetes credential."""

import json
import os
import sys

from bot.config.settings.google_account import NoAccount, access_token

PLUGIN = "gke-gcloud-auth-plugin"
API_VERSION = "client.authentication.k8s.io/v1beta1"

if __name__ == "__main__":
    try:
        status = {"token": access_token(os.environ)}
    except NoAccount as error:
        sys.exit(f"without {PLUGIN}, a GKE cluster needs a Google Cloud service account, and {error}")
    json.dump({"apiVersion": API_VERSION, "kind": "ExecCredential", "status": status}, sys.stdout)
