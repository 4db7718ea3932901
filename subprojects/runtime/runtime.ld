/* One read-execute image that runs at any address, with its header first. */
SECTIONS
{
    . = 0;
    .text : { KEEP(*(.header)) *(.text*) *(.rodata*) }
    .writable : { *(.data*) *(.bss*) *(.got*) }
    /DISCARD/ : { *(.note*) *(.eh_frame*) *(.comment) }
    ASSERT(SIZEOF(.writable) == 0, "the runtime cannot have writable data")
    ASSERT(SIZEOF(.text) <= 16384, "the runtime outgrew vt_shared.runtime")
}
