#version 450

layout(local_size_x = 8) in;
layout(binding = 1, rgba8) uniform writeonly image2D target;

void main()
{
	imageStore(target, ivec2(gl_GlobalInvocationID.xy), vec4(0.5));
}
