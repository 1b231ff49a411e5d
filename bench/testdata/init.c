// The least that a virtual machine must do to run the host's `true`.
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

int main(void) {
	glob_t modules = {0};
	glob("/modules/*", 0, NULL, &modules);
	for (size_t i = 0; i < modules.gl_pathc; i++)
		syscall(SYS_finit_module, open(modules.gl_pathv[i], O_RDONLY | O_CLOEXEC), "", 0);
	int status = 1;
	mkdir("/root", 0755);
	if (mount("root", "/root", "virtiofs", MS_RDONLY, "") == 0 && chroot("/root") == 0) {
		if (fork() == 0)
			_exit(execl("/bin/true", "true", NULL));
		wait(&status);
	}
	puts(status == 0 ? "true has run" : "true has failed");
	fflush(stdout);
	tcdrain(1);
	return reboot(RB_AUTOBOOT);
}
