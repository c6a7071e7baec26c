/* Makes the files that src/parcel.rs sends on standard input, and reads no further.
 *
 * bash alone can neither copy binary input quickly nor make a file executable. It can write a few kilobytes,
 * and have its own loader run them. So this is C with no start-up code, and calls only what every libc has.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static char path[4096], buffer[1 << 18];

static void check(int is_well)
{
	if (!is_well) {
		perror(path);
		_exit(1);
	}
}

static void take(void *into, uint64_t size)
{
	for (uint64_t have = 0; have < size;) {
		ssize_t count = read(0, (char *)into + have, size - have);
		if (count == 0)
			_exit(1);
		check(count > 0);
		have += count;
	}
}

static void copy(int file, uint64_t size)
{
	while (size > 0) {
		uint64_t piece = size < sizeof buffer ? size : sizeof buffer;
		take(buffer, piece);
		for (uint64_t done = 0; done < piece;) {
			ssize_t count = write(file, buffer + done, piece - done);
			check(count > 0);
			done += count;
		}
		size -= piece;
	}
}

#ifdef __x86_64__
__attribute__((force_align_arg_pointer))
#endif
void start(void)
{
	for (;;) {
		struct { uint32_t mode, length; uint64_t size; } head;
		take(&head, sizeof head);
		if (head.mode == 0)
			_exit(0);
		if (head.length >= sizeof path || (S_ISLNK(head.mode) && head.size >= sizeof buffer))
			_exit(1);
		take(path, head.length);
		path[head.length] = 0;
		if (S_ISDIR(head.mode)) {
			check(mkdir(path, head.mode & 0777) == 0);
		} else if (S_ISLNK(head.mode)) {
			take(buffer, head.size);
			buffer[head.size] = 0;
			check(symlink(buffer, path) == 0);
		} else {
			int file = open(path, O_WRONLY | O_CREAT | O_EXCL, head.mode & 0777);
			check(file >= 0);
			copy(file, head.size);
			check(close(file) == 0);
		}
	}
}
