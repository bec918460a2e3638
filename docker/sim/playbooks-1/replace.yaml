version: 1
summary: Save the evidence, tell those on call, and hold the node for a new part.
answers: [replace]
steps:
  - drain
  - bundle: {optional: true}
  - notify: |
      It needs a new part: $cause: $message
      $failure
      For the vendor: $bundle
      Afterwards: smedic playbook run return-to-service $node --set ticket=TICKET
  - hold: {text: replace the part. $failure, remedy: replace}
