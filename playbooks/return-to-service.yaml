version: 1
summary: After a repair by hand, compare the node with before and with its peers, test it, and resume it.
vouches: true
parameters:
  ticket: {help: It goes into the history.}
  accept: {type: boolean, default: false, help: Go on although the comparison finds something odd.}
  level: {type: integer, default: 3, help: Of the diagnostic.}
  nettest: {type: boolean, default: true, help: Test the network with idle partners.}
steps:
  - drain
  - wait
  - check: {must_pass: clock}
  - compare: {optional: $accept}
  - diagnose: $level
  - nettest: {if: $nettest}
  - resume: ticket $ticket
