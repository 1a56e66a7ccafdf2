#!/bin/sh
/usr/lib/flightrec-initramfs/start
