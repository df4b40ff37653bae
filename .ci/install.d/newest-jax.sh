# The harness is tested on the newest JAX too, which needs a newer Python than the project does.
# Nothing of the bot's is installed here, as in a job's image. Never add libtpu: it asks a cloud metadata address.
conda_forge newest-jax python=3.12 pip
packages="jax==0.12.1 absl-py"
if [ "$(cat "$TOOLS/newest-jax/.pip-packages" 2>/dev/null)" != "$packages" ]; then
  "$TOOLS/newest-jax/bin/python" -m pip install --quiet --disable-pip-version-check $packages
  echo "$packages" >"$TOOLS/newest-jax/.pip-packages"
fi
