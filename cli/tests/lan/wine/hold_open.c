/* Keeps a file open as an editor does, letting others read it but not replace it. */
#include <stdio.h>
#include <windows.h>

int main(int count, char **arguments) {
    if (count != 2) return 2;
    if (CreateFileA(arguments[1], GENERIC_READ, FILE_SHARE_READ, NULL, OPEN_EXISTING, 0, NULL) == INVALID_HANDLE_VALUE) return 1;
    puts("OPEN");
    fflush(stdout);
    Sleep(120 * 1000);
    return 0;
}
