"""The Lima backend. Root owns a VM's folders. The owner can write one file, its disk, which root only copies."""
