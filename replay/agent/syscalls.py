"""The Linux system calls that Replay has to know, and the words of a seccomp filter."""

LOAD, IF_EQUAL, IF_ABOVE, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x25, 0x45, 0x06
ALLOW, TRACE, HOLD, FAIL, TRAP = 0x7FFF0000, 0x7FF00000, 0x7FC00000, 0x00050000, 0x00030000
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
READING = {
    X86_64: _numbers("""
    read=0 write=1 close=3 stat=4 fstat=5 lstat=6 lseek=8 mmap=9 mprotect=10 munmap=11 brk=12 ioctl=16
    pread64=17 mremap=25 madvise=28 getitimer=36 uname=63 fcntl=72 getcwd=79 readlink=89 futex=202
    getdents64=217 exit_group=231 openat=257 newfstatat=262 readlinkat=267 statx=332
    """),
    ARM64: _numbers("""
    getcwd=17 fcntl=25 ioctl=29 openat=56 close=57 getdents64=61 lseek=62 read=63 write=64 pread64=67
    readlinkat=78 newfstatat=79 fstat=80 exit_group=94 futex=98 getitimer=102 uname=160 brk=214 munmap=215
    mremap=216 mmap=222 mprotect=226 madvise=233 statx=291
    """),
}
"""All that a process needs to compute, to read files and to print."""
