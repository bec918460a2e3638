"""chronyc, ntpq and timedatectl. Offsets have the tool's own sign and unit."""

NOW = 1_800_000_000


def chrony_csv(behind=0.00002, reference="C0000201", leap="Normal", age=20, interval=64):
    offsets = f"{behind:.9f},0.000004000,0.000011000"
    return f"{reference},192.0.2.1,3,{NOW - age:.9f},{offsets},-3.1,0.001,0.02,0.0004,0.0002,{interval:.1f},{leap}\n"


def chrony_text(offset="0.000020000 seconds slow", reference="C0000201 (ntp.example)", leap="Normal"):
    fields = {"Reference ID": reference, "Stratum": 3, "System time": f"{offset} of NTP time", "Leap status": leap}
    return "".join(f"{label:16}: {value}\n" for label, value in fields.items())


def peer(tally="*", offset="0.250", remote="192.0.2.1", refid=".GPS.", kind="u", when="12", poll="64", reach="377"):
    return f"{tally}{remote:15} {refid:15}  1 {kind} {when:>4} {poll:>4}  {reach:>3}    0.410 {offset:>8}   0.031"


def local_clock(tally, remote="127.127.1.0", refid=".LOCL."):
    return peer(tally, "0.000", remote, refid, "l")


POOL = peer(" ", "0.000", "pool.example", ".POOL.", "p", when="-", reach="0")


def ntpq(*peers):
    header = "     remote           refid      st t when poll reach   delay   offset  jitter"
    return "\n".join([header, "=" * len(header), *peers, ""])


def timesyncd(offset="+310us", leap="normal"):
    """With no offset, the server has not replied yet."""
    reply = {"Leap": leap, "Stratum": 2, "Offset": offset, "Delay": "410us"} if offset else {}
    fields = {"Server": "192.0.2.1 (ntp.example)", "Poll interval": "32s (min: 32s; max 34min 8s)"}
    fields |= reply | {"Packet count": 9 if offset else 0}
    return "".join(f"{label:>13}: {value}\n" for label, value in fields.items())
