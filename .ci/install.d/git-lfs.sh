conda_forge git-lfs git-lfs=3.7.1
