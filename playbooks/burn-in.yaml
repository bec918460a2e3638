version: 1
summary: Test new or repaired nodes for hours, resume those that pass, and write one page of results.
vouches: true
page: true
batch: 64
parameters:
  time: {type: duration, default: 8h, help: For how long the tests are repeated.}
  level: {type: integer, default: 3, help: Of the diagnostic.}
  ticket: {default: "", help: It goes into the history and onto the page.}
  accept: {type: boolean, default: false, help: Go on although the comparison finds something odd.}
steps:
  - drain
  - wait
  - check: {must_pass: clock}
  - compare: {optional: $accept}
  - diagnose: $level
  - nettest
  - repeat: $time
  - resume
