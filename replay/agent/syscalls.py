"""The Linux system calls that Replay has to know, and the words of a seccomp filter."""

LOAD, IF_EQUAL, IF_ABOVE, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x25, 0x45, 0x06
ALLOW, TRACE, HOLD, FAIL = 0x7FFF0000, 0x7FF00000, 0x7FC00000, 0x00050000
X86_64, ARM64 = 0xC000003E, 0xC00000B7
"""How the kernel names each calling convention."""


def _numbers(table: str) -> dict[str, int]:
    return {name: int(number) for name, _, number in (each.partition("=") for each in table.split())}


NUMBERS = _numbers("""
open=2 stat=4 lstat=6 lseek=8 mmap=9 ioctl=16 access=21 shmget=29 shmat=30 shmctl=31 socket=41 connect=42
sendto=44 sendmsg=46 bind=49 getsockname=51 getpeername=52 setsockopt=54 execve=59 kill=62 semget=64
semop=65 semctl=66 msgget=68 msgsnd=69 msgrcv=70 msgctl=71 flock=73 truncate=76 getdents=78 getcwd=79
chdir=80 rename=82 mkdir=83 rmdir=84 creat=85 link=86 unlink=87 symlink=88 readlink=89 chmod=90 fchmod=91
chown=92 fchown=93 lchown=94 rt_sigqueueinfo=129 utime=132 mknod=133 statfs=137 setpriority=141
sched_setparam=142 sched_setscheduler=144 prctl=157 chroot=161 mount=165 setxattr=188 lsetxattr=189
fsetxattr=190 getxattr=191 lgetxattr=192 listxattr=194 llistxattr=195 removexattr=197 lremovexattr=198
fremovexattr=199 tkill=200 sched_setaffinity=203 getdents64=217 semtimedop=220 tgkill=234 utimes=235
mq_open=240 mq_unlink=241 add_key=248 request_key=249 keyctl=250 inotify_add_watch=254 openat=257
mkdirat=258 mknodat=259 fchownat=260 futimesat=261 newfstatat=262 unlinkat=263 renameat=264 linkat=265
symlinkat=266 readlinkat=267 fchmodat=268 faccessat=269 utimensat=280 rt_tgsigqueueinfo=297 prlimit64=302
name_to_handle_at=303 sendmmsg=307 setns=308 sched_setattr=314 renameat2=316 seccomp=317 execveat=322
statx=332 pidfd_send_signal=424 io_uring_setup=425 open_tree=428 fsopen=430 openat2=437 faccessat2=439
landlock_create_ruleset=444 landlock_add_rule=445 landlock_restrict_self=446 fchmodat2=452
""")
"""Those of x86-64."""
ARM64_NUMBERS = _numbers("""
mknodat=33 mkdirat=34 unlinkat=35 symlinkat=36 linkat=37 renameat=38 truncate=45 fchmod=52 fchmodat=53
openat=56 bind=200 connect=203 renameat2=276 seccomp=277 io_uring_setup=425 openat2=437 fchmodat2=452
""")
