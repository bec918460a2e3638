"""What a playbook file may say, and where playbooks are found. Nothing here touches a node."""
