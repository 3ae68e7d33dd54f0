# A change to a shared fragment concerns every spec that includes it, so each hook checks all the specs
# that the patterns in `args` match. The shell is there to expand them.
- id: opsmith-verify
  name: opsmith verify
  description: Check each documented gradient against the derived one.
  language: python
  entry: sh -c 'IFS=; exec opsmith verify $@' --
  args: ["specs/*.yaml"]
  files: \.ya?ml$
  pass_filenames: false

- id: opsmith-generate-check
  name: opsmith generate --check
  description: Fail if the committed sources are not what the specs generate.
  language: python
  entry: sh -c 'IFS=; exec opsmith generate --check $@' --
  args: ["specs/*.yaml", "--out", "generated"]
  always_run: true
  pass_filenames: false
