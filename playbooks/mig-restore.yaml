version: 1
summary: Bring back the MIG layout.
answers: [mig]
steps:
  - drain
  - wait
  - restore-mig
  - resume
