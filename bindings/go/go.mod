module dlock.example/dlock

go 1.23

require (
	golang.org/x/sys v0.30.0
	google.golang.org/protobuf v1.36.12
)
