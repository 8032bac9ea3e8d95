//go:build !linux

package dlocktest

import "syscall"

func dieWithParent() *syscall.SysProcAttr { return nil }
