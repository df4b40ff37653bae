conda_forge gitea gitea
