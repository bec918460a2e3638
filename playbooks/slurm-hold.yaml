version: 1
summary: Save the evidence for a failed prolog or epilog, or another of Slurm's drains, and leave the node to a person.
answers: [slurm-hold]
steps:
  - drain
  - bundle: {optional: true}
  - hold: smedic's checks cannot show that its cause is gone; see smedic node $node
