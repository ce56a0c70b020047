package txn

import (
	"fmt"
	"hash/crc32"
	"os"
)

// spillFile holds blocks of records that are too many for memory, until their commit has ended.
// Nothing in it outlives the process. The methods that only count take nil for an empty one.
type spillFile struct {
	file   *os.File
	blocks []spilledBlock
	size   int
	// err is the first failure to read a block back.
	err error
}

type spilledBlock struct {
	at, size int
	checksum uint32
}

func newSpillFile(dir string) (*spillFile, error) {
	file, err := os.CreateTemp(dir, "output-*")
	if err != nil {
		return nil, err
	}
	// Where an open file can be removed, not even a kill leaves it behind.
	_ = os.Remove(file.Name())
	return &spillFile{file: file}, nil
}

func (f *spillFile) len() int {
	if f == nil {
		return 0
	}
	return len(f.blocks)
}

func (f *spillFile) bytes() int {
	if f == nil {
		return 0
	}
	return f.size
}

func (f *spillFile) add(data []byte) error {
	if _, err := f.file.WriteAt(data, int64(f.size)); err != nil {
		return err
	}
	f.blocks = append(f.blocks, spilledBlock{at: f.size, size: len(data), checksum: crc32.ChecksumIEEE(data)})
	f.size += len(data)
	return nil
}

// read returns a new copy of a block, or sets err and returns nil.
func (f *spillFile) read(index int) []byte {
	if f.err != nil {
		return nil
	}
	block := f.blocks[index]
	data := make([]byte, block.size)
	_, err := f.file.ReadAt(data, int64(block.at))
	if err == nil && crc32.ChecksumIEEE(data) != block.checksum {
		err = fmt.Errorf("%s is damaged at byte %d", f.file.Name(), block.at)
	}
	if err != nil {
		f.err = fmt.Errorf("read back the output that did not fit in memory: %w: check the disk", err)
		return nil
	}
	return data
}

// takeLast is read for the last block, which leaves the file.
func (f *spillFile) takeLast() []byte {
	last := len(f.blocks) - 1
	data := f.read(last)
	if data != nil {
		f.blocks = f.blocks[:last]
		f.size -= len(data)
	}
	return data
}

// close cannot lose anything that is still wanted, so it has no error.
func (f *spillFile) close() {
	_ = f.file.Close()
	_ = os.Remove(f.file.Name())
}
