# Lines of plain `nvidia-smi -q`, with one blank for each level, and the elements of `-q -x` that mean the same.
ECC in an older driver:
  lines: |
    Ecc Mode
     Current : Disabled
  elements:
    ecc_mode/current_ecc: Disabled
pending ECC:
  lines: |
    ECC Mode
     Pending : Disabled
  elements:
    ecc_mode/pending_ecc: Disabled
DRAM errors:
  lines: |
    ECC Errors
     Volatile
      DRAM Uncorrectable : 3
  elements:
    ecc_errors/volatile/dram_uncorrectable: 3
double-bit errors:
  lines: |
    ECC Errors
     Volatile
      Double Bit
       Total : 3
  elements:
    ecc_errors/volatile/double_bit/total: 3
a pending remap:
  lines: |
    Remapped Rows
     Pending : Yes
  elements:
    remapped_rows/remapped_row_pending: "Yes"
a failed remap:
  lines: |
    Remapped Rows
     Remapping Failure Occurred : Yes
  elements:
    remapped_rows/remapped_row_failure: "Yes"
retired pages:
  lines: |
    Retired Pages
     Double Bit ECC : 4
  elements:
    retired_pages/double_bit_retirement/retired_count: 4
a recovery action:
  lines: |
    GPU Recovery Action : Reset
  elements:
    gpu_recovery_action: Reset
a required reset:
  lines: |
    GPU Reset Status
     Reset Required : Yes
  elements:
    gpu_reset_status/reset_required: "Yes"
the fabric:
  lines: |
    Fabric
     State : In Progress
  elements:
    fabric/state: In Progress
the temperature:
  lines: |
    Temperature
     GPU Current Temp : 71 C
  elements:
    temperature/gpu_temp: "71 C"
throttle reasons:
  lines: |
    Clocks Throttle Reasons
     HW Slowdown : Active
      HW Power Brake Slowdown : Active
  elements:
    clocks_event_reasons/clocks_event_reason_hw_slowdown: Active
    clocks_event_reasons/clocks_event_reason_hw_power_brake_slowdown: Active
the link width:
  lines: |
    PCI
     GPU Link Info
      PCIe Generation
       Current : 1
      Link Width
       Max : 16x
       Current : 8x
  elements:
    pci/pci_gpu_link_info/link_widths/current_link_width: "8x"
    pci/pci_gpu_link_info/pcie_gen/current_link_gen: 1
MIG devices:
  lines: |
    MIG Mode
     Current : Enabled
    MIG Device
     Index : 0
     ECC Errors
      Volatile
       SRAM Uncorrectable : 2
    MIG Device
     Index : 0
     ECC Errors
      Volatile
       SRAM Uncorrectable : 2
  elements:
    mig_mode/current_mig: Enabled
    mig_devices/mig_device: [{ecc_error_count/volatile_count/sram_uncorrectable: 2}, {ecc_error_count/volatile_count/sram_uncorrectable: 2}]
