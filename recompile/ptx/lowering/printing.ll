; CUDA's `vprintf`, as a message to HIP's "hostcall" thread, which formats and prints it.
;
; The runtime gives a kernel a buffer of packets, with a stack of those that are free and one of those that are
; ready. A message goes out seven words to a packet: the stream, the format, then a word for each argument.
; A string is padded to whole words. Only one lane at a time runs anything but @printing.vprintf.

%printing.buffer = type { ptr addrspace(1), ptr addrspace(1), ptr addrspace(1), i64, i64, i64 }
;                         headers,          payloads,         doorbell,         free, ready, index mask
%printing.header = type { i64, i64, i32, i32 }  ; next on the stack, lanes, service, is pending
%printing.signal = type { i64, i64, ptr addrspace(1), i32 }  ; kind, value, mailbox, event
%printing.message = type { i64, [7 x i64], i32 }  ; descriptor, contents, how many of their bytes are filled

define internal i32 @printing.vprintf(ptr %format, ptr %arguments) #0 {
start:
  %low = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)
  %size = call i32 @llvm.amdgcn.wavefrontsize()
  %high = call i32 @llvm.amdgcn.mbcnt.hi(i32 -1, i32 %low)
  %is_narrow = icmp eq i32 %size, 32
  %lane = select i1 %is_narrow, i32 %low, i32 %high
  %has_format = icmp ne ptr %format, null
  br label %turn
turn:
  %whose = phi i32 [ 0, %start ], [ %following, %done ]
  %before = phi i32 [ -1, %start ], [ %result, %done ]
  %is_own = icmp eq i32 %whose, %lane
  %prints = and i1 %is_own, %has_format
  br i1 %prints, label %print, label %done
print:
  %count = call i32 @printing.print(ptr %format, ptr %arguments)
  br label %done
done:
  %result = phi i32 [ %before, %turn ], [ %count, %print ]
  %following = add i32 %whose, 1
  %is_last = icmp eq i32 %following, %size
  br i1 %is_last, label %end, label %turn
end:
  ret i32 %result
}

; CUDA packs the arguments at their own sizes, which only the format tells. Returns how many there were.
define internal i32 @printing.print(ptr %format, ptr %arguments) #0 {
start:
  %message = alloca %printing.message, addrspace(5)
  %cursor = alloca ptr, addrspace(5)
  %next = alloca ptr, addrspace(5)
  %count = alloca i32, addrspace(5)
  %is_long = alloca i1, addrspace(5)
  %is_left = alloca i1, addrspace(5)
  %width = alloca i32, addrspace(5)
  %precision = alloca i32, addrspace(5)  ; Negative if there is none.
  %has_dot = alloca i1, addrspace(5)
  store ptr %format, ptr addrspace(5) %cursor
  store ptr %arguments, ptr addrspace(5) %next
  store i32 0, ptr addrspace(5) %count
  ; The descriptor says "begins", and the first word is the standard output's 0.
  store %printing.message { i64 1, [7 x i64] zeroinitializer, i32 8 }, ptr addrspace(5) %message
  call void @printing.string(ptr addrspace(5) %message, ptr %format, i32 0, i32 -1, i1 false)
  %has_arguments = icmp ne ptr %arguments, null  ; Even a format with a stray % may come without any.
  br i1 %has_arguments, label %text, label %end
text:
  %at = load ptr, ptr addrspace(5) %cursor
  %character = load i8, ptr %at
  %after = getelementptr i8, ptr %at, i32 1
  store ptr %after, ptr addrspace(5) %cursor
  store i1 false, ptr addrspace(5) %is_long
  store i1 false, ptr addrspace(5) %is_left
  store i1 false, ptr addrspace(5) %has_dot
  store i32 0, ptr addrspace(5) %width
  store i32 -1, ptr addrspace(5) %precision
  switch i8 %character, label %text [ i8 0, label %end  i8 37, label %specification ]
specification:
  %here = load ptr, ptr addrspace(5) %cursor
  %letter = load i8, ptr %here
  %beyond = getelementptr i8, ptr %here, i32 1
  store ptr %beyond, ptr addrspace(5) %cursor
  %is_precision = load i1, ptr addrspace(5) %has_dot
  %old_width = load i32, ptr addrspace(5) %width
  %old_precision = load i32, ptr addrspace(5) %precision
  switch i8 %letter, label %other [
    i8 0, label %end
    i8 37, label %text  ; %
    i8 45, label %left  ; -
    i8 46, label %dot  ; .
    i8 42, label %short  ; *
    i8 108, label %long  i8 106, label %long  i8 122, label %long  i8 116, label %long  ; l j z t
    i8 100, label %argument  i8 105, label %argument  i8 111, label %argument  ; d i o
    i8 117, label %argument  i8 120, label %argument  i8 88, label %argument  ; u x X
    i8 99, label %short  ; c
    i8 102, label %wide  i8 70, label %wide  i8 101, label %wide  i8 69, label %wide  ; f F e E
    i8 103, label %wide  i8 71, label %wide  i8 97, label %wide  i8 65, label %wide  ; g G a A
    i8 112, label %wide  i8 110, label %wide  i8 115, label %wide  ; p n s
  ]
left:
  store i1 true, ptr addrspace(5) %is_left
  br label %specification
dot:
  store i1 true, ptr addrspace(5) %has_dot
  store i32 0, ptr addrspace(5) %precision
  br label %specification
long:
  store i1 true, ptr addrspace(5) %is_long
  br label %specification
other:
  %digit = sub i8 %letter, 48
  %is_digit = icmp ult i8 %digit, 10
  %old = select i1 %is_precision, i32 %old_precision, i32 %old_width
  %tens = mul i32 %old, 10
  %ones = zext i8 %digit to i32
  %written = add i32 %tens, %ones
  br i1 %is_digit, label %number, label %specification
short:
  store i1 false, ptr addrspace(5) %is_long
  br label %argument
wide:
  store i1 true, ptr addrspace(5) %is_long
  br label %argument
argument:
  %has_eight = load i1, ptr addrspace(5) %is_long
  %size = select i1 %has_eight, i64 8, i64 4
  %unaligned = load ptr, ptr addrspace(5) %next
  %address = ptrtoint ptr %unaligned to i64
  %negated = sub i64 0, %address
  %padding = urem i64 %negated, %size
  %place = getelementptr i8, ptr %unaligned, i64 %padding
  %rest = getelementptr i8, ptr %place, i64 %size
  store ptr %rest, ptr addrspace(5) %next
  %counted = load i32, ptr addrspace(5) %count
  %more = add i32 %counted, 1
  store i32 %more, ptr addrspace(5) %count
  %low = load i32, ptr %place, align 4
  %to_last_half = sub i64 %size, 4
  %last_half = getelementptr i8, ptr %place, i64 %to_last_half
  %high = load i32, ptr %last_half, align 4  ; The host ignores it in an argument of four bytes.
  %half = insertelement <2 x i32> poison, i32 %low, i32 0
  %halves = insertelement <2 x i32> %half, i32 %high, i32 1
  %value = bitcast <2 x i32> %halves to i64
  %is_string = icmp eq i8 %letter, 115
  br i1 %is_string, label %string, label %word
string:
  %characters = inttoptr i64 %value to ptr
  %flagged = load i1, ptr addrspace(5) %is_left
  call void @printing.string(ptr addrspace(5) %message, ptr %characters, i32 %old_width, i32 %old_precision, i1 %flagged)
  br label %text
word:
  call void @printing.append(ptr addrspace(5) %message, i64 %value, i32 8)
  %is_star = icmp eq i8 %letter, 42
  br i1 %is_star, label %number, label %text
number:
  %given = phi i32 [ %written, %other ], [ %low, %word ]
  %new_width = select i1 %is_precision, i32 %old_width, i32 %given
  %new_precision = select i1 %is_precision, i32 %given, i32 %old_precision
  store i32 %new_width, ptr addrspace(5) %width
  store i32 %new_precision, ptr addrspace(5) %precision
  br label %specification
end:
  call void @printing.send(ptr addrspace(5) %message, i1 true)
  %result = load i32, ptr addrspace(5) %count
  ret i32 %result
}

; HIP finds the argument after a string by how much it printed of it. So the string is cut, or padded with
; spaces, to that length, and such that the precision and the width still give the same text.
define internal void @printing.string(ptr addrspace(5) %message, ptr %given, i32 %signed_width, i32 %precision, i1 %flagged) #0 {
start:
  %is_null = icmp eq ptr %given, null
  %characters = select i1 %is_null, ptr addrspacecast (ptr addrspace(4) @printing.null to ptr), ptr %given
  %width = call i32 @llvm.abs.i32(i32 %signed_width, i1 false)
  %is_negative = icmp slt i32 %signed_width, 0
  %is_left = or i1 %flagged, %is_negative
  br label %measure
measure:
  %length = phi i32 [ 0, %start ], [ %longer, %look ]
  %is_cut = icmp eq i32 %length, %precision
  br i1 %is_cut, label %measured, label %look
look:
  %seen = getelementptr i8, ptr %characters, i32 %length
  %last = load i8, ptr %seen
  %longer = add i32 %length, 1
  %has_ended = icmp eq i8 %last, 0
  br i1 %has_ended, label %measured, label %measure
measured:
  %field = call i32 @llvm.umin.i32(i32 %width, i32 %precision)
  %spare = call i32 @llvm.usub.sat.i32(i32 %field, i32 %length)
  %lead = select i1 %is_left, i32 0, i32 %spare
  %printed = call i32 @llvm.umax.i32(i32 %width, i32 %length)
  %final = or i32 %printed, 7
  br label %each
each:
  %at = phi i32 [ 0, %measured ], [ %following, %put ]
  %index = sub i32 %at, %lead
  %is_text = icmp ult i32 %index, %length
  %is_printed = icmp ult i32 %at, %printed
  %filler = select i1 %is_printed, i8 32, i8 0
  br i1 %is_text, label %read, label %put
read:
  %place = getelementptr i8, ptr %characters, i32 %index
  %character = load i8, ptr %place
  br label %put
put:
  %byte = phi i8 [ %filler, %each ], [ %character, %read ]
  %value = zext i8 %byte to i64
  call void @printing.append(ptr addrspace(5) %message, i64 %value, i32 1)
  %following = add i32 %at, 1
  %is_last = icmp eq i32 %at, %final
  br i1 %is_last, label %end, label %each
end:
  ret void
}

@printing.null = internal addrspace(4) constant [7 x i8] c"(null)\00"

; A word, or a byte of one.
define internal void @printing.append(ptr addrspace(5) %message, i64 %value, i32 %size) #0 {
start:
  %filled_at = getelementptr %printing.message, ptr addrspace(5) %message, i32 0, i32 2
  %before = load i32, ptr addrspace(5) %filled_at
  %is_full = icmp eq i32 %before, 56
  br i1 %is_full, label %send, label %put
send:
  call void @printing.send(ptr addrspace(5) %message, i1 false)
  br label %put
put:
  %filled = phi i32 [ %before, %start ], [ 0, %send ]
  %index = udiv i32 %filled, 8
  %word_at = getelementptr %printing.message, ptr addrspace(5) %message, i32 0, i32 1, i32 %index
  %word = load i64, ptr addrspace(5) %word_at
  %byte = urem i32 %filled, 8
  %wide_byte = zext i32 %byte to i64
  %bit = mul i64 %wide_byte, 8
  %shifted = shl i64 %value, %bit
  %merged = or i64 %word, %shifted
  store i64 %merged, ptr addrspace(5) %word_at
  %after = add i32 %filled, %size
  store i32 %after, ptr addrspace(5) %filled_at
  ret void
}

; Hands the host one packet, waits for its answer, and empties the message.
define internal void @printing.send(ptr addrspace(5) %message, i1 %ends) #0 {
start:
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %buffer_at = getelementptr i8, ptr addrspace(4) %hidden, i32 80
  %buffer = load ptr addrspace(1), ptr addrspace(4) %buffer_at
  %fields = load %printing.buffer, ptr addrspace(1) %buffer
  %headers = extractvalue %printing.buffer %fields, 0
  %payloads = extractvalue %printing.buffer %fields, 1
  %doorbell = extractvalue %printing.buffer %fields, 2
  %mask = extractvalue %printing.buffer %fields, 5
  %free = getelementptr %printing.buffer, ptr addrspace(1) %buffer, i32 0, i32 3
  %ready = getelementptr %printing.buffer, ptr addrspace(1) %buffer, i32 0, i32 4
  br label %pop
pop:  ; There is a packet for each wave that the GPU can hold.
  %packet = load atomic i64, ptr addrspace(1) %free acquire, align 8
  %index = and i64 %packet, %mask
  %header = getelementptr %printing.header, ptr addrspace(1) %headers, i64 %index
  %below = load atomic i64, ptr addrspace(1) %header monotonic, align 8
  %popped = cmpxchg ptr addrspace(1) %free, i64 %packet, i64 %below acquire monotonic
  %is_popped = extractvalue { i64, i1 } %popped, 1
  br i1 %is_popped, label %fill, label %pop
fill:
  %held = load %printing.message, ptr addrspace(5) %message
  %descriptor = extractvalue %printing.message %held, 0
  %contents = extractvalue %printing.message %held, 1
  %filled = extractvalue %printing.message %held, 2
  ; Bit 1 of a descriptor says "ends", and bits 5 to 7 count the words.
  %bytes = zext i32 %filled to i64
  %words = shl i64 %bytes, 2
  %end = select i1 %ends, i64 2, i64 0
  %cleared = and i64 %descriptor, -225
  %counted = or i64 %cleared, %words
  %described = or i64 %counted, %end
  ; Whichever lane this is, it speaks as the first.
  %payload = getelementptr [64 x [8 x i64]], ptr addrspace(1) %payloads, i64 %index
  %contents_at = getelementptr i64, ptr addrspace(1) %payload, i32 1
  store i64 %described, ptr addrspace(1) %payload
  store [7 x i64] %contents, ptr addrspace(1) %contents_at
  %lanes = getelementptr %printing.header, ptr addrspace(1) %header, i32 0, i32 1
  %service = getelementptr %printing.header, ptr addrspace(1) %header, i32 0, i32 2
  %pending = getelementptr %printing.header, ptr addrspace(1) %header, i32 0, i32 3
  store i64 1, ptr addrspace(1) %lanes
  store i32 2, ptr addrspace(1) %service
  store i32 1, ptr addrspace(1) %pending
  call void @printing.push(ptr addrspace(1) %ready, ptr addrspace(1) %header, i64 %packet)
  %value = getelementptr %printing.signal, ptr addrspace(1) %doorbell, i32 0, i32 1
  %rung = atomicrmw add ptr addrspace(1) %value, i64 1 release
  %signal = load %printing.signal, ptr addrspace(1) %doorbell
  %mailbox = extractvalue %printing.signal %signal, 2
  %may_sleep = icmp ne ptr addrspace(1) %mailbox, null
  br i1 %may_sleep, label %wake, label %wait
wake:
  %event = extractvalue %printing.signal %signal, 3
  %wide_event = zext i32 %event to i64
  store atomic i64 %wide_event, ptr addrspace(1) %mailbox release, align 8
  ; Every GPU passes on eight bits, and the driver finds the rest of the event by its mailbox.
  %partial = and i32 %event, 255
  %uniform = call i32 @llvm.amdgcn.readfirstlane.i32(i32 %partial)
  call void @llvm.amdgcn.s.sendmsg(i32 1, i32 %uniform)
  br label %wait
wait:
  call void @llvm.amdgcn.s.sleep(i32 1)
  %control = load atomic i32, ptr addrspace(1) %pending acquire, align 4
  %is_pending = trunc i32 %control to i1
  br i1 %is_pending, label %wait, label %answered
answered:
  %answer = load i64, ptr addrspace(1) %payload
  %emptied = insertvalue %printing.message zeroinitializer, i64 %answer, 0
  store %printing.message %emptied, ptr addrspace(5) %message
  ; The bits above the index count its uses, so that no other wave pops it by an old reading. 0 means none.
  %use = add i64 %mask, 1
  %reused = add i64 %packet, %use
  %has_wrapped = icmp eq i64 %reused, 0
  %returned = select i1 %has_wrapped, i64 %use, i64 %reused
  call void @printing.push(ptr addrspace(1) %free, ptr addrspace(1) %header, i64 %returned)
  ret void
}

define internal void @printing.push(ptr addrspace(1) %stack, ptr addrspace(1) %header, i64 %packet) #0 {
start:
  br label %try
try:
  %top = load atomic i64, ptr addrspace(1) %stack monotonic, align 8
  store atomic i64 %top, ptr addrspace(1) %header monotonic, align 8
  %pushed = cmpxchg ptr addrspace(1) %stack, i64 %top, i64 %packet release monotonic
  %is_pushed = extractvalue { i64, i1 } %pushed, 1
  br i1 %is_pushed, label %end, label %try
end:
  ret void
}
