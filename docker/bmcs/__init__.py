"""The BMCs of the test bed. They use the standard library only, and nothing of smedic's.

Switching one off ends its node's processes and takes the link down. It reports the UUID and serial in the node's
/sys/class/dmi/id. `testbed repair` switches a node on, and takes its faults out of the BMC's log. `testbed shell
--host` still enters a silent node, and `mocks switch off` there is its power button.

Redfish has a DGX's two systems, both models of power and heat, a leak detector and a paged log. It has no sessions and
no `$expand`. IPMI needs `ipmitool -I lanplus -C 3`. All BMCs share a certificate, and no account is ever locked.
"""
