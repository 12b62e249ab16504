apiVersion: v2
name: inspan
description: inspan's server, and GPU shares for ordinary pods
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
