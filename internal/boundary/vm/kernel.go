//go:build linux

package vm

import (
	"bytes"
	"cmp"
	"debug/elf"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"paddock/internal/fault"
)

// kernelVar names a folder in which a kernel's package was unpacked, to look in instead of /.
const kernelVar = "PADDOCK_VM_KERNEL"

// kernel is one of the distribution's.
type kernel struct{ image, modules string }

// guestModules are those that a guest loads, unless they are built in. Without the
// last four it cannot redirect connections. nf_tables asks for crc32c only by alias.
var guestModules = []string{"virtio_pci", "virtio_console", "virtiofs", "crc32c_generic", "nf_tables", "nft_chain_nat", "nft_redir"}

func kernelRemedy() string {
	return "install one (Debian: apt install linux-image-cloud-" + runtime.GOARCH + "; Ubuntu: linux-image-virtual), " +
		"or unpack that package with `dpkg -x` and set " + kernelVar + " to the folder"
}

// findKernel returns the newest readable kernel, and prefers those made for guests.
func findKernel(root string) (kernel, error) {
	root, err := filepath.Abs(cmp.Or(root, "/"))
	if err != nil {
		return kernel{}, err
	}
	var found []kernel
	cause := "no Linux kernel for the virtual machine is in " + filepath.Join(root, "boot")
	for _, parent := range []string{"lib/modules", "usr/lib/modules"} {
		versions, _ := os.ReadDir(filepath.Join(root, parent)) // one of the two may be missing
		for _, version := range versions {
			modules := filepath.Join(root, parent, version.Name())
			for _, image := range []string{filepath.Join(root, "boot", "vmlinuz-"+version.Name()), filepath.Join(modules, "vmlinuz")} {
				if err := unix.Access(image, unix.R_OK); err == nil {
					found = append(found, kernel{image, modules})
				} else if os.IsPermission(err) {
					cause = "the virtual machine needs a kernel, and you may not read " + image
				}
			}
		}
	}
	if len(found) == 0 {
		return kernel{}, fault.New(cause, kernelRemedy())
	}
	return slices.MaxFunc(found, func(a, b kernel) int { return slices.Compare(a.rank(), b.rank()) }), nil
}

func (k kernel) rank() []int {
	version, rank := filepath.Base(k.modules), make([]int, 5)
	if strings.Contains(version, "cloud") || strings.Contains(version, "kvm") || strings.Contains(version, "virt") {
		rank[0] = 1
	}
	_, _ = fmt.Sscanf(version, "%d.%d.%d-%d", &rank[1], &rank[2], &rank[3], &rank[4]) // the rest stay zero
	return rank
}

// module is a kernel module, unpacked.
type module struct {
	name string
	data []byte
}

// loadOrder returns the wanted modules, each after those that it needs. It reads
// the modules themselves, since a package that was only unpacked has no modules.dep.
func (k kernel) loadOrder(wanted []string) ([]module, error) {
	files := map[string]string{}
	err := filepath.WalkDir(k.modules+"/", func(file string, entry fs.DirEntry, err error) error {
		if name, ok := moduleName(file); ok && err == nil && !entry.IsDir() {
			files[name] = file
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	builtIn, _ := os.ReadFile(filepath.Join(k.modules, "modules.builtin")) // then none is
	done := map[string]bool{"crc32c_generic": files["crc32c_generic"] == ""}
	for file := range strings.FieldsSeq(string(builtIn)) {
		name, _ := moduleName(file)
		done[name] = true
	}
	var order []module
	var add func(names []string) error
	add = func(names []string) error {
		for _, name := range names {
			if done[name] {
				continue
			}
			if done[name] = true; files[name] == "" {
				return fmt.Errorf("it has no module %s", name)
			}
			data, needs, err := readModule(files[name])
			if err != nil {
				return fmt.Errorf("read %s: %w", files[name], err)
			}
			if err := add(needs); err != nil {
				return err
			}
			order = append(order, module{name, data})
		}
		return nil
	}
	err = add(wanted)
	return order, err
}

func moduleName(file string) (string, bool) {
	name, _, ok := strings.Cut(filepath.Base(file), ".ko")
	return strings.ReplaceAll(name, "-", "_"), ok
}

func readModule(file string) (data []byte, needs []string, err error) {
	if data, err = os.ReadFile(file); err == nil {
		data, err = unpack(data)
	}
	if err != nil {
		return nil, nil, err
	}
	object, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		return nil, nil, err
	}
	var info []byte
	if section := object.Section(".modinfo"); section != nil {
		info, err = section.Data()
	}
	for field := range strings.SplitSeq(string(info), "\x00") {
		if list, ok := strings.CutPrefix(field, "depends="); ok && list != "" {
			needs = strings.Split(strings.ReplaceAll(list, "-", "_"), ",")
		}
	}
	return data, needs, err
}
