// An OpenCL loader that splits OCL_ICD_FILENAMES in place, as the one in NVIDIA's containers does.
// It prints the list that it was given. Its calls are those of the system's loader, which it links.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((constructor)) static void read_drivers(void)
{
    char *drivers = getenv("OCL_ICD_FILENAMES");
    fprintf(stderr, "drivers: %s\n", drivers);
    drivers[strcspn(drivers, ":")] = 0;
}
