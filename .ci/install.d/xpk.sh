# Google's table of TPU slices, to check our catalogue against. Only that module is read, so no dependencies.
release=xpk==1.16.0
if [ "$(cat "$TOOLS/xpk/.packages" 2>/dev/null)" != "$release" ]; then
  rm -rf "$TOOLS/xpk"
  python3 -m pip install --quiet --disable-pip-version-check --no-deps --target "$TOOLS/xpk" "$release"
  echo "$release" >"$TOOLS/xpk/.packages"
fi
