conda_forge gitea gitea=1.25.5
