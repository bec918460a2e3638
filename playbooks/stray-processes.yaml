version: 1
summary: End GPU processes that belong to no job.
answers: [processes/stray]
steps:
  - drain
  - wait
  - end-strays
  - resume
