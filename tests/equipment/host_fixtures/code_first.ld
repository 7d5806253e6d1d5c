/* Code follows the notes at once, so nothing can make way for more program headers. */
SECTIONS {
    .early_code : { *(.text) }
} INSERT AFTER .note.gnu.build-id;
