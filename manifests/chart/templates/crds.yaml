{{- /* Not in crds/, which Helm never upgrades. An annotation on each keeps it when the release is uninstalled. */}}
{{- .Files.Get "files/crds.yaml" }}
