version: 1
summary: Restart Fabric Manager on an idle node, and verify that every GPU has joined the fabric.
answers: [fabric/not-running, fabric/not-joined]
steps:
  - drain
  - wait
  - restart: nvidia-fabricmanager
  - resume: {must_pass: fabric, retries: 10}
