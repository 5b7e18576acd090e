/* QEMU's mps2-an386. Both are larger than the budgets, so that run.py can say by how much one is missed.
   RAM lies in the board's PSRAM, which QEMU can keep in a file: that is how run.py sees the stack.
   The rest of the PSRAM stands for the flash that takes the image; see src/board/flash.rs. */
MEMORY
{
  FLASH : ORIGIN = 0x00000000, LENGTH = 256K
  RAM   : ORIGIN = 0x21000000, LENGTH = 256K
}
