module dlock.example/dlock

go 1.27

require (
	golang.org/x/sys v0.51.0
	google.golang.org/protobuf v1.36.12
)
