version: 1
summary: Bring back the MIG layout.
answers: [mig, gpu/mig-layout]
steps:
  - drain
  - wait
  - restore-mig
  - resume
